data {
  int N;
  array[N] int switched;
  vector[N] dist, arsenic, educ, assoc;
}
transformed data {
  matrix[N, 4] X = append_col(append_col(dist / 100, arsenic), append_col(educ / 4, assoc));
  row_vector[4] centre = rep_row_vector(1.0 / N, N) * X;
  X -= rep_matrix(centre, N);
}
parameters {
  real level;
  vector[4] b;
}
transformed parameters {
  real a = level - centre * b;
}
model {
  a ~ normal(0, 5);
  b ~ normal(0, 2.5);
  switched ~ bernoulli_logit_glm(X, level, b);
}
