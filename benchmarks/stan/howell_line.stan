data {
  int N;
  vector[N] height, weight;
}
transformed data {
  real centre = mean(weight);
  matrix[N, 1] X = to_matrix(weight - centre, N, 1);
}
parameters {
  real level, slope;
  real<lower=0, upper=50> sigma;
}
transformed parameters {
  real intercept = level - slope * centre;
}
model {
  intercept ~ normal(150, 100);
  slope ~ normal(0, 10);
  height ~ normal_id_glm(X, level, [slope]', sigma);
}
