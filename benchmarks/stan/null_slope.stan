// Each slope is non-centred, given its intercept. For two effects, LKJ(1) is a uniform correlation.
data {
  int N, N_subject, N_item;
  vector[N] y, x;
  array[N] int subject, item;
}
parameters {
  real a, b;
  real<lower=0> tau_u, tau_v, tau_p, tau_q, sigma;
  real<lower=-1, upper=1> rho_subject, rho_item;
  vector[N_subject] u, z_v;
  vector[N_item] p, z_q;
}
transformed parameters {
  vector[N_subject] v = tau_v * (rho_subject / tau_u * (u - a) + sqrt(1 - rho_subject^2) * z_v);
  vector[N_item] q = tau_q * (rho_item / tau_p * p + sqrt(1 - rho_item^2) * z_q);
}
model {
  a ~ `Intercept`;
  b ~ `x`;
  tau_u ~ `1|subject_sigma`;
  tau_v ~ `x|subject_sigma`;
  tau_p ~ `1|item_sigma`;
  tau_q ~ `x|item_sigma`;
  sigma ~ `sigma`;
  u ~ normal(a, tau_u);
  p ~ normal(0, tau_p);
  z_v ~ std_normal();
  z_q ~ std_normal();
  y ~ normal(u[subject] + p[item] + ((b + v)[subject] + q[item]) .* x, sigma);
}
