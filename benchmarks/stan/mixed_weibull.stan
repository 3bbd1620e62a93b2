// Each slope is non-centred, given its intercept. For two effects, LKJ(1) is a uniform correlation.
data {
  int N, N_g;
  vector[N] y, censored, x;
  array[N] int g;
}
transformed data {
  vector[N] log_y = log(y);
  vector[N] event = 1 - censored;
  real events = sum(event);
}
parameters {
  real a, b;
  real<lower=0> tau_level, tau_slope, alpha;
  real<lower=-1, upper=1> rho;
  vector[N_g] level, z;
}
transformed parameters {
  vector[N_g] slope = b + tau_slope * (rho / tau_level * (level - a) + sqrt(1 - rho^2) * z);
}
model {
  vector[N] log_hazard = alpha * (log_y - (level - lgamma(1 + 1 / alpha))[g] - slope[g] .* x);
  a ~ `Intercept`;
  b ~ `x`;
  tau_level ~ `1|g_sigma`;
  tau_slope ~ `x|g_sigma`;
  alpha ~ `alpha`;
  level ~ normal(a, tau_level);
  z ~ std_normal();
  target += events * log(alpha) + dot_product(event, log_hazard) - sum(exp(log_hazard));
}
