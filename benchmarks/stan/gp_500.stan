data { int N; array[N] real x; vector[N] y; }
parameters { vector[3] theta; }
model {
  matrix[N, N] covariance = add_diag(gp_exp_quad_cov(x, exp(theta[2]), exp(theta[1])), exp(2 * theta[3]));
  y ~ multi_normal_cholesky(rep_vector(0, N), cholesky_decompose(covariance));
  theta ~ std_normal();
}
