data { int N; int D; int K; matrix[N, D] X; array[N] int y; }
transformed data { array[N] int choice; for (i in 1:N) choice[i] = y[i] + 1; }
parameters { vector[D * (K - 1)] theta; }
model {
  choice ~ categorical_logit_glm(X, rep_vector(0, K), append_col(rep_vector(0, D), to_matrix(theta, K - 1, D)'));
  theta ~ normal(0, 2);
}
