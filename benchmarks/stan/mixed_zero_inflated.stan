data {
  int N, N_g;
  array[N] int y, g;
  vector[N] x, z;
}
transformed data {
  int zeros = 0;
  for (n in 1:N) {
    zeros += y[n] == 0;
  }
  array[N] int order = sort_indices_asc(y);
  array[zeros] int zero = order[1:zeros];
  array[N - zeros] int positive = order[zeros + 1:N];
  array[N - zeros] int counts = y[positive];
}
parameters {
  real a, b, psi_a, psi_b;
  real<lower=0> tau, psi_tau, alpha;
  vector[N_g] level;
  vector<offset=psi_a, multiplier=psi_tau>[N_g] psi_level;
}
model {
  vector[N] eta = level[g] + b * x;
  vector[N] psi = inv_logit(psi_level[g] + psi_b * z);
  a ~ `Intercept`;
  b ~ `x`;
  tau ~ `1|g_sigma`;
  psi_a ~ `psi_Intercept`;
  psi_b ~ `psi_z`;
  psi_tau ~ `psi_1|g_sigma`;
  alpha ~ `alpha`;
  level ~ normal(a, tau);
  psi_level ~ normal(psi_a, psi_tau);
  target += log1p(psi[zero] .* expm1(-alpha * log1p(exp(eta[zero]) / alpha)));
  target += log(psi[positive]);
  counts ~ neg_binomial_2_log(eta[positive], alpha);
}
