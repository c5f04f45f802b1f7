data { array[250] int y; }
parameters { real<lower=0, upper=1> share; real<lower=0, upper=1> p; real<lower=0, upper=5> spread; vector[250] eps; }
model {
  vector[250] eta = logit(p) + eps;
  vector[250] there = log(share) + to_vector(y) .* eta - 5 * log1p_exp(eta);
  real absent = log1m(share);
  for (i in 1:250) target += y[i] > 0 ? there[i] : log_sum_exp(there[i], absent);
  eps ~ normal(0, spread);
}
