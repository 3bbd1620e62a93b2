data {
  int N, N_g;
  vector[N] y;
  array[N] int g;
}
parameters {
  real mu;
  real<lower=0> tau, sigma;
  vector<offset=mu, multiplier=tau>[N_g] theta;
}
model {
  mu ~ normal(0, 10);
  tau ~ lognormal(0, 5);
  sigma ~ normal(0, 2);
  theta ~ normal(mu, tau);
  y ~ normal(theta[g], sigma);
}
