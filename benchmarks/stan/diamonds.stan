// The predictors are nearly collinear, so it samples in the basis of their QR decomposition.
data {
  int N, K;
  matrix[N, K] X;
  vector[N] log_price;
}
transformed data {
  matrix[K, K] R_inverse = inverse(cholesky_decompose(crossprod(X) / N)');
  matrix[N, K] Q = X * R_inverse;
}
parameters {
  real a;
  vector[K] rotated;
  real<lower=0> sigma;
}
transformed parameters {
  vector[K] b = R_inverse * rotated;
}
model {
  a ~ student_t(3, 8, 10);
  b ~ std_normal();
  sigma ~ student_t(3, 0, 10);
  log_price ~ normal_id_glm(Q, a, rotated, sigma);
}
