data { array[40] int group; array[40] int scenario; vector[40] y; }
parameters { vector[5] a; vector[8] b; vector[2] centre; vector<lower=0, upper=100>[3] spread; }
model {
  centre ~ std_normal();
  a ~ normal(10 * centre[1], spread[1]);
  b ~ normal(10 * centre[2], spread[2]);
  y ~ normal(a[group] + b[scenario], spread[3]);
}
