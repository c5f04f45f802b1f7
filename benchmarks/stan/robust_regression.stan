data { int N; int D; matrix[N, D] X; vector[N] y; }
parameters { vector[D] slopes; real log_scale; real log_df; }
model {
  y ~ student_t(exp(log_df), X * slopes, exp(log_scale));
  slopes ~ normal(0, 3); log_scale ~ normal(0, 3); log_df ~ normal(0, 3);
}
