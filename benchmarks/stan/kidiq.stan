// The predictors are nearly collinear, so it samples in the basis of their QR decomposition.
data {
  int N;
  vector[N] kid_score, mom_hs, mom_iq;
}
transformed data {
  matrix[N, 4] X = append_col(append_col(rep_vector(1, N), mom_hs), append_col(mom_iq, mom_hs .* mom_iq));
  matrix[4, 4] R_inverse = inverse(cholesky_decompose(crossprod(X) / N)');
  matrix[N, 4] Q = X * R_inverse;
}
parameters {
  vector[4] rotated;
  real<lower=0> sigma;
}
model {
  sigma ~ cauchy(0, 2.5);
  kid_score ~ normal_id_glm(Q, 0, rotated, sigma);
}
generated quantities {
  vector[4] b = R_inverse * rotated;
}
