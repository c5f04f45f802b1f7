data { int N; vector[N] y; }
parameters { real level; real free_memory; real log_sd; vector[N] z; }
model {
  real memory = tanh(free_memory);
  vector[N] h = exp(log_sd) * z;
  h[1] /= sqrt(1 - square(memory));
  for (t in 2:N) h[t] += memory * h[t - 1];
  y ~ normal(0, exp((h + level) / 2));
  z ~ std_normal(); level ~ normal(0, 2); free_memory ~ normal(1.5, 0.5); log_sd ~ normal(-1, 0.5);
}
