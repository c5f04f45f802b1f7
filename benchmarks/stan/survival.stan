data { int N; int D; matrix[N, D] X; vector[N] t; vector[N] died; }
transformed data { vector[N] log_t = log(t); real deaths = sum(died); }
parameters { vector[D] slopes; real log_shape; }
model {
  vector[N] log_hazard = exp(log_shape) * (log_t - X * slopes);
  target += deaths * log_shape + dot_product(died, log_hazard) - sum(exp(log_hazard));
  slopes ~ normal(0, 2); log_shape ~ normal(0, 2);
}
