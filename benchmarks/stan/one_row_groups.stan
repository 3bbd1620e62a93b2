data {
  int N, N_g;
  array[N] int y, g;
  vector[N] x;
}
parameters {
  real a, b;
  real<lower=0> tau;
  vector<multiplier=tau>[N_g] u;
}
model {
  a ~ `Intercept`;
  b ~ `x`;
  tau ~ `1|g_sigma`;
  u ~ normal(0, tau);
  y ~ bernoulli_logit(a + u[g] + b * x);
}
