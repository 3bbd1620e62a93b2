data {
  int N, N_g;
  array[N] int y, g;
  vector[N] x;
}
transformed data {
  matrix[N, 1] X = to_matrix(x, N, 1);
}
parameters {
  real a, b;
  real<lower=0> tau, alpha;
  vector[N_g] level;
}
model {
  a ~ `Intercept`;
  b ~ `x`;
  tau ~ `1|g_sigma`;
  alpha ~ `alpha`;
  level ~ normal(a, tau);
  y ~ neg_binomial_2_log_glm(X, level[g], [b]', alpha);
}
