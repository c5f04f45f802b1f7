data { array[200, 20] int y; }
parameters {
  vector[200] ability; vector[20] log_slope; vector[20] difficulty;
  vector[2] centre; vector<lower=0>[2] spread; real<lower=-1, upper=1> r;
}
model {
  vector[20] slope = exp(log_slope);
  log_slope ~ normal(centre[1], spread[1]);
  difficulty ~ normal(centre[2] + r * spread[2] / spread[1] * (log_slope - centre[1]), spread[2] * sqrt(1 - square(r)));
  target += 3 * log1m(square(r));
  ability ~ std_normal();
  centre[1] ~ std_normal();
  centre[2] ~ normal(0, 5);
  spread ~ exponential(0.1);
  for (i in 1:20) y[:, i] ~ bernoulli_logit(slope[i] * (ability - difficulty[i]));
}
