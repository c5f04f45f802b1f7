data { int N; int E; array[E] int left; array[E] int right; vector[N] x; vector[N] exposure; array[N] int y; }
transformed data {
  vector[N] log_exposure = log(exposure);
  array[E] int first; array[E] int second;
  for (e in 1:E) { first[e] = left[e] + 1; second[e] = right[e] + 1; }
}
parameters { real base; real effect; real<lower=0> spread; vector[N] field; }
model {
  y ~ poisson_log(log_exposure + base + effect * x + spread * field);
  target += -0.5 * (dot_self(field[first] - field[second]) + 0.1 * dot_self(field));
  base ~ std_normal(); effect ~ std_normal(); spread ~ std_normal();
}
