data { int N; vector[N] t; vector[N] error; vector[N] v; }
parameters { vector[6] theta; }
model {
  real e = 0.8 * inv_logit(theta[2]);
  real angle = theta[4] / 3;
  vector[N] mean_anomaly = 2 * pi() / (10 + 0.01 * theta[1]) * t + theta[3] / 3;
  vector[N] anomaly = mean_anomaly;
  for (k in 1:6) anomaly -= (anomaly - e * sin(anomaly) - mean_anomaly) ./ (1 - e * cos(anomaly));
  vector[N] along = cos(anomaly);
  vector[N] turned = (cos(angle) * (along - e) - sin(angle) * sqrt(1 - square(e)) * sin(anomaly)) ./ (1 - e * along);
  v ~ normal(exp(theta[5]) * (turned + e * cos(angle)), sqrt(square(error) + exp(2 * theta[6])));
  theta ~ std_normal();
}
