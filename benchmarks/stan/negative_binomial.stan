data { int N; int D; matrix[N, D] X; array[N] int y; }
parameters { vector[D] slopes; real log_size; }
model {
  y ~ neg_binomial_2_log_glm(X, 0, slopes, exp(log_size));
  slopes ~ normal(0, 2); log_size ~ normal(0, 2);
}
