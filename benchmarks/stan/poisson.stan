data {
  int N;
  array[N] int y;
  vector[N] x;
}
transformed data {
  real centre = mean(x);
  matrix[N, 1] X = to_matrix(x - centre, N, 1);
}
parameters {
  real level, b1;
}
transformed parameters {
  real b0 = level - b1 * centre;
}
model {
  b0 ~ normal(0, 5);
  b1 ~ normal(0, 5);
  y ~ poisson_log_glm(X, level, [b1]');
}
