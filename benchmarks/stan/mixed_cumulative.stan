data {
  int N, N_y, N_g;
  array[N] int y, g;
  vector[N] x;
}
parameters {
  ordered[N_y - 1] threshold;
  real b;
  real<lower=0> tau;
  vector[N_g] u;
}
model {
  threshold ~ `threshold`;
  b ~ `x`;
  tau ~ `1|g_sigma`;
  u ~ normal(0, tau);
  y ~ ordered_logistic(u[g] + b * x, threshold);
}
