data { array[55] int year; vector[55] lag; vector[55] y; }
parameters {
  real<lower=0> shape; real<lower=0> time; real<lower=0> spread; real<lower=0> noise;
  real centre; vector<lower=0>[10] ratio;
}
model {
  ratio ~ lognormal(centre, spread);
  centre ~ normal(0, 0.5);
  shape ~ lognormal(0, 2);
  time ~ lognormal(0, 2);
  spread ~ lognormal(0, 2);
  noise ~ lognormal(0, 2);
  y ~ normal(ratio[year] .* (1 - exp(-exp(shape * log(lag / time)))), noise);
}
