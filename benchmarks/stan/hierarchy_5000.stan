data { int N; array[N] int trials; array[N] int y; }
parameters { real centre; real<lower=0> spread; vector[N] z; }
model {
  y ~ binomial_logit(trials, centre + spread * z);
  z ~ std_normal(); centre ~ std_normal(); spread ~ std_normal();
}
