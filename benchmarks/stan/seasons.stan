data { int n; vector[n] y; vector[n] x; vector[n] w; }
parameters {
  vector<lower=mean(y) - 3 * sd(y), upper=mean(y) + 3 * sd(y)>[n] mu;
  vector[n] seasonal;
  real beta;
  real lambda;
  positive_ordered[3] sigma;
}
model {
  vector[n] total = cumulative_sum(seasonal);
  sigma ~ student_t(4, 0, 1);
  total[12] ~ normal(0, sigma[1]);
  total[13:n] ~ normal(total[1:n - 12], sigma[1]);
  mu[2:n] ~ normal(mu[1:n - 1], sigma[2]);
  y ~ normal(mu + beta * x + lambda * w + seasonal, sigma[3]);
}
