// It samples the levels, since the data tie the steps together far more tightly.
data {
  int N;
  vector[N] y;
}
parameters {
  real start;
  real<lower=0> tau, sigma;
  vector[N] level;
}
model {
  start ~ normal(0, 20);
  tau ~ std_normal();
  sigma ~ normal(0, 2);
  level ~ normal(append_row(start, level[1:N - 1]), tau);
  y ~ normal(level, sigma);
}
