data {
  int N;
  vector[N] y, t;
}
parameters {
  real<lower=0, upper=2> f;
  real level, a, b;
  real<lower=0> sigma;
}
model {
  vector[N] angle = 2 * pi() * f * t;
  [level, a, b, sigma] ~ normal(0, 2);
  y ~ normal(level + a * sin(angle) + b * cos(angle), sigma);
}
