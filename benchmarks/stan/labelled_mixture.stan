// The labels are summed out.
data {
  int N;
  vector[N] y;
}
parameters {
  real<lower=0, upper=1> w;
  ordered[2] mu;
  real<lower=0> sigma;
}
model {
  w ~ beta(2, 2);
  mu ~ normal(0, 5);
  sigma ~ normal(0, 2);
  for (n in 1:N) {
    target += log_mix(w, normal_lpdf(y[n] | mu[2], sigma), normal_lpdf(y[n] | mu[1], sigma));
  }
}
