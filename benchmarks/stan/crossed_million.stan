data {
  int N, N_person, N_item;
  array[N] int y, person, item;
  vector[N] x;
}
parameters {
  real a, b;
  real<lower=0> tau_person, tau_item;
  vector[N_person] level;
  vector[N_item] u;
}
model {
  a ~ `Intercept`;
  b ~ `x`;
  tau_person ~ `1|person_sigma`;
  tau_item ~ `1|item_sigma`;
  level ~ normal(a, tau_person);
  u ~ normal(0, tau_item);
  y ~ bernoulli_logit(level[person] + u[item] + b * x);
}
