data {
  int N, N_state, N_age, N_edu;
  array[N] int y, state, age, edu;
  vector[N] black, female, prev;
}
transformed data {
  matrix[N, 3] X = append_col(append_col(black, female), prev);
  row_vector[3] centre = rep_row_vector(1.0 / N, N) * X;
  X -= rep_matrix(centre, N);
}
parameters {
  real level;
  vector[3] b;
  real<lower=0> tau_state, tau_age, tau_edu;
  vector<multiplier=tau_state>[N_state] u_state;
  vector<multiplier=tau_age>[N_age] u_age;
  vector<multiplier=tau_edu>[N_edu] u_edu;
}
transformed parameters {
  real a = level - centre * b;
}
model {
  a ~ normal(0, 5);
  b ~ normal(0, 2.5);
  [tau_state, tau_age, tau_edu] ~ normal(0, 0.5);
  u_state ~ normal(0, tau_state);
  u_age ~ normal(0, tau_age);
  u_edu ~ normal(0, tau_edu);
  y ~ bernoulli_logit_glm(X, (level + u_state)[state] + u_age[age] + u_edu[edu], b);
}
