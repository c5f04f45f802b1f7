data {
  int n; int d; array[n] int y; matrix[n, d] x;
  real scale_icept; real scale_global; real nu_global; real nu_local; real slab_scale; real slab_df;
}
parameters { real beta0; vector[d] z; real<lower=0> tau; vector<lower=0>[d] lambda; real<lower=0> caux; }
model {
  real c2 = square(slab_scale) * caux;
  vector[d] slopes = tau * z .* sqrt(c2 * square(lambda) ./ (c2 + square(tau) * square(lambda)));
  z ~ std_normal();
  lambda ~ student_t(nu_local, 0, 1);
  tau ~ student_t(nu_global, 0, 2 * scale_global);
  caux ~ inv_gamma(slab_df / 2, slab_df / 2);
  beta0 ~ normal(0, scale_icept);
  y ~ bernoulli_logit_glm(x, beta0, slopes);
}
