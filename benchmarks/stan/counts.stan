data { int n; array[n] int C; vector[n] year; }
transformed data { vector[n] square = year .* year; vector[n] cube = square .* year; }
parameters {
  real<lower=-20, upper=20> alpha;
  real<lower=-10, upper=10> beta1;
  real<lower=-10, upper=10> beta2;
  real<lower=-10, upper=10> beta3;
  vector[n] eps;
  real<lower=0, upper=5> sigma;
}
model {
  eps ~ normal(0, sigma);
  C ~ poisson_log(alpha + beta1 * year + beta2 * square + beta3 * cube + eps);
}
