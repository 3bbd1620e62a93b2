data {
  int N, N_g;
  vector[N] y, x;
  array[N] int g;
}
parameters {
  real a, b, sigma_a;
  real<lower=0> tau, sigma_tau;
  vector[N_g] level;
  vector<offset=sigma_a, multiplier=sigma_tau>[N_g] log_sigma;
}
model {
  a ~ `Intercept`;
  b ~ `x`;
  tau ~ `1|g_sigma`;
  sigma_a ~ `sigma_Intercept`;
  sigma_tau ~ `sigma_1|g_sigma`;
  level ~ normal(a, tau);
  log_sigma ~ normal(sigma_a, sigma_tau);
  y ~ normal(level[g] + b * x, exp(log_sigma)[g]);
}
