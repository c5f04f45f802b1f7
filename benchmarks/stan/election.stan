data {
  int N; array[N] int y; vector[N] black; vector[N] female; vector[N] v_prev_full;
  int n_age; array[N] int age;
  int n_edu; array[N] int edu;
  int n_age_edu; array[N] int age_edu;
  int n_state; array[N] int state;
  int n_region_full; array[N] int region_full;
}
transformed data {
  matrix[N, 4] X = append_col(append_col(black, female), append_col(v_prev_full, female .* black));
}
parameters {
  vector[n_age] a;
  vector[n_edu] b;
  vector[n_age_edu] c;
  vector[n_state] d;
  vector[n_region_full] e;
  vector[5] beta;
  real<lower=0, upper=100> sigma_a;
  real<lower=0, upper=100> sigma_b;
  real<lower=0, upper=100> sigma_c;
  real<lower=0, upper=100> sigma_d;
  real<lower=0, upper=100> sigma_e;
}
model {
  a ~ normal(0, sigma_a);
  b ~ normal(0, sigma_b);
  c ~ normal(0, sigma_c);
  d ~ normal(0, sigma_d);
  e ~ normal(0, sigma_e);
  beta ~ normal(0, 100);
  y ~ bernoulli_logit_glm(X, beta[1] + a[age] + b[edu] + c[age_edu] + d[state] + e[region_full], beta[2:5]);
}
