data { int S; int V; vector[S] cover; matrix[S, V] wind; array[S, V] int y; }
transformed data {
  matrix[S, V] side = 2 * to_matrix(y) - 1;
  array[S] int seen;
  for (s in 1:S) seen[s] = max(y[s]);
}
parameters { vector[4] theta; }
model {
  vector[S] odds = theta[1] + theta[2] * cover;
  vector[S] history = odds + log_inv_logit(side .* (theta[3] + theta[4] * wind)) * rep_vector(1, V);
  target += -sum(log1p_exp(odds));
  for (s in 1:S) target += seen[s] ? history[s] : log1p_exp(history[s]);
  theta ~ normal(0, 2);
}
