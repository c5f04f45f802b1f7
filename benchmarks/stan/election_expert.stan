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
  vector[n_age] z_a;
  vector[n_edu] z_b;
  vector[n_age_edu] z_c;
  vector[n_state] z_d;
  vector[n_region_full] z_e;
  vector[5] beta;
  real<lower=0, upper=100> sigma_a;
  real<lower=0, upper=100> sigma_b;
  real<lower=0, upper=100> sigma_c;
  real<lower=0, upper=100> sigma_d;
  real<lower=0, upper=100> sigma_e;
}
transformed parameters {
  vector[n_age] a = sigma_a * z_a;
  vector[n_edu] b = sigma_b * z_b;
  vector[n_age_edu] c = sigma_c * z_c;
  vector[n_state] d = sigma_d * z_d;
  vector[n_region_full] e = sigma_e * z_e;
}
model {
  z_a ~ std_normal();
  z_b ~ std_normal();
  z_c ~ std_normal();
  z_d ~ std_normal();
  z_e ~ std_normal();
  beta ~ normal(0, 100);
  y ~ bernoulli_logit_glm(X, beta[1] + a[age] + b[edu] + c[age_edu] + d[state] + e[region_full], beta[2:5]);
}
