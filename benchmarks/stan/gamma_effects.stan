data {
  int N, N_g;
  array[N] int y, g;
  vector[N] x;
}
parameters {
  real a, b;
  real<lower=0> k;
  vector<lower=0>[N_g] u;
}
model {
  a ~ normal(0, 5);
  b ~ normal(0, 2);
  k ~ lognormal(1, 1.5);
  u ~ gamma(k, k);
  y ~ poisson_log((a + log(u))[g] + b * x);
}
