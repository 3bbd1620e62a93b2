data {
  int N, N_g;
  vector[N] y, x;
  array[N] int g;
}
parameters {
  real a, b;
  real<lower=0> nu, tau, sigma;
  vector[N_g] level;
}
model {
  a ~ normal(0, 5);
  b ~ normal(0, 2);
  nu ~ gamma(2, 0.1);
  tau ~ std_normal();
  sigma ~ normal(0, 2);
  level ~ student_t(nu, a, tau);
  y ~ normal(level[g] + b * x, sigma);
}
