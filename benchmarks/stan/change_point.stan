data {
  int N;
  vector[N] y, x;
}
parameters {
  real<lower=0, upper=10> point;
  real a, b, change;
  real<lower=0> sigma;
}
model {
  a ~ normal(0, 5);
  [b, change] ~ normal(0, 2);
  sigma ~ normal(0, 2);
  y ~ normal(a + b * x + change * fmax(x - point, 0), sigma);
}
