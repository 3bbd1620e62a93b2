data {
  int N, K;
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  real a;
  real<lower=0> tau, sigma;
  vector<lower=0>[K] local;
  vector<multiplier=tau * local>[K] b;
}
model {
  a ~ normal(0, 5);
  tau ~ cauchy(0, 1);
  local ~ cauchy(0, 1);
  sigma ~ normal(0, 2);
  b ~ normal(0, tau * local);
  y ~ normal_id_glm(X, a, b, sigma);
}
