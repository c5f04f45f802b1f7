data { int N; vector[N] y; }
parameters { vector[3] theta; }
model {
  vector[3] v = exp(2 * theta);
  real level = 0; real slope = 0; real a = 10; real b = 0; real c = 10;
  vector[N] surprise; vector[N] variance;
  for (t in 1:N) {
    level += slope; a += 2 * b + c + v[1]; b += c; c += v[2];
    surprise[t] = y[t] - level; variance[t] = a + v[3];
    real first = a / variance[t]; real second = b / variance[t];
    level += first * surprise[t]; slope += second * surprise[t];
    c -= second * b; b -= first * b; a -= first * a;
  }
  surprise ~ normal(0, sqrt(variance));
  theta ~ normal(-1, 1);
}
