data {
  int N, N_county;
  vector[N] log_radon, floor;
  array[N] int county;
}
parameters {
  real mu, b;
  real<lower=0> tau, sigma;
  vector[N_county] a;
}
model {
  [mu, b] ~ normal(0, 10);
  [tau, sigma] ~ std_normal();
  a ~ normal(mu, tau);
  log_radon ~ normal(a[county] + b * floor, sigma);
}
