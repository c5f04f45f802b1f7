data { int N; array[N] int lab; vector[N] y; }
parameters { vector[25] level; vector[25] log_noise; vector[2] centre; vector<lower=0>[2] spread; }
model {
  level ~ normal(centre[1], spread[1]);
  log_noise ~ normal(centre[2], spread[2]);
  centre ~ normal(0, 10);
  spread ~ exponential(1);
  y ~ normal(level[lab], exp(log_noise)[lab]);
}
