data {
  int N;
  vector[N] y;
}
parameters {
  simplex[5] w;
  ordered[5] mu;
  vector<lower=0>[5] sigma;
}
model {
  vector[5] log_w = log(w);
  w ~ dirichlet(rep_vector(2, 5));
  mu ~ normal(0, 10);
  sigma ~ lognormal(0, 0.5);
  for (n in 1:N) {
    vector[5] terms = log_w;
    for (k in 1:5) {
      terms[k] += normal_lpdf(y[n] | mu[k], sigma[k]);
    }
    target += log_sum_exp(terms);
  }
}
