data { vector[5] age; matrix[30, 5] y; }
parameters { vector[30] level; vector[30] growth; vector[2] centre; vector<lower=0>[3] spread; }
model {
  centre ~ normal(0, 100);
  level ~ normal(centre[1], spread[1]);
  growth ~ normal(centre[2], spread[2]);
  for (k in 1:5) y[:, k] ~ normal(level + growth * age[k], spread[3]);
}
