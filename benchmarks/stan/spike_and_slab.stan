// The indicators are summed out.
data {
  int N, K;
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  real a;
  real<lower=0> sigma;
  vector[K] b;
}
model {
  a ~ normal(0, 5);
  sigma ~ normal(0, 2);
  for (k in 1:K) {
    target += log_mix(0.5, normal_lpdf(b[k] | 0, 2), normal_lpdf(b[k] | 0, 0.05));
  }
  y ~ normal_id_glm(X, a, b, sigma);
}
