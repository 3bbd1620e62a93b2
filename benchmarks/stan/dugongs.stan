data {
  int N;
  vector[N] age, length;
}
parameters {
  real alpha, beta;
  real<lower=0.5, upper=1> lambda;
  real<lower=0> precision;
}
model {
  alpha ~ normal(0, 10);
  beta ~ normal(0, 10);
  precision ~ gamma(1, 0.001);
  length ~ normal(alpha - beta * exp(log(lambda) * age), inv_sqrt(precision));
}
