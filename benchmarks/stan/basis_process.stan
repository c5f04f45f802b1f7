data { matrix[120, 30] basis; vector[30] frequency; vector[120] y; }
parameters { real base; vector[30] z; real<lower=0> spread; real<lower=0> len; real<lower=0> noise; }
model {
  vector[30] spectrum = spread * sqrt(2.5066 * len) * exp(-square(len * frequency) / 4);
  z ~ std_normal();
  len ~ inv_gamma(2, 0.5);
  base ~ std_normal();
  spread ~ student_t(3, 0, 1);
  noise ~ student_t(3, 0, 1);
  y ~ normal_id_glm(basis, base, spectrum .* z, noise);
}
