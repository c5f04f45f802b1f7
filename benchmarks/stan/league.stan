data { int N; int K; array[N] int home; array[N] int away; array[N] int won; }
transformed data {
  array[N] int first; array[N] int second;
  for (i in 1:N) { first[i] = home[i] + 1; second[i] = away[i] + 1; }
}
parameters { real advantage; real log_spread; vector[K] skill; }
model {
  won ~ bernoulli_logit(advantage + skill[first] - skill[second]);
  skill ~ normal(0, exp(log_spread)); advantage ~ std_normal(); log_spread ~ std_normal();
}
