data { vector[120] y; }
parameters { vector[120] level; vector[120] slope; vector<lower=0>[3] spread; }
model {
  spread ~ cauchy(0, 1);
  slope[1] ~ std_normal();
  y ~ normal(level, spread[1]);
  level[2:120] ~ normal(level[1:119] + slope[1:119], spread[2]);
  slope[2:120] ~ normal(slope[1:119], spread[3]);
}
