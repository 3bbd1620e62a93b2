data {
  int N, K;
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  real a;
  real<lower=0> tau, sigma;
  vector[K] b;
}
model {
  a ~ normal(0, 5);
  tau ~ cauchy(0, 1);
  sigma ~ normal(0, 2);
  b ~ double_exponential(0, tau);
  y ~ normal_id_glm(X, a, b, sigma);
}
