data { matrix[21, 4] x; array[21] int n; array[21] int y; }
parameters { vector[4] alpha; real<lower=0> tau; vector[21] b; }
model {
  alpha ~ normal(0, 1000);
  tau ~ gamma(1e-3, 1e-3);
  b ~ normal(0, inv_sqrt(tau));
  y ~ binomial_logit(n, x * alpha + b);
}
