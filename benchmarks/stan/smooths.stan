data { matrix[130, 20] basis; vector[130] y; }
parameters { vector[2] base; vector[20] z_mean; vector[20] z_noise; vector<lower=0>[2] spread; }
model {
  z_mean ~ std_normal();
  z_noise ~ std_normal();
  spread ~ student_t(3, 0, 10);
  base ~ student_t(3, 0, 10);
  y ~ normal(base[1] + basis * (spread[1] * z_mean), exp(base[2] + basis * (spread[2] * z_noise)));
}
