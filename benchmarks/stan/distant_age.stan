// The levels are those at the age of 50. For two effects, LKJ(1) is a uniform correlation.
data {
  int N, N_id;
  vector[N] y, age;
  array[N] int id;
}
transformed data {
  real centre = 50;
  vector[N] x = age - centre;
}
parameters {
  real mean_level, b;
  real<lower=0> tau_level, tau_slope, sigma;
  real<lower=-1, upper=1> rho;
  vector[N_id] level, slope;
}
transformed parameters {
  real a = mean_level - b * centre;
}
model {
  a ~ `Intercept`;
  b ~ `age`;
  tau_level ~ `1|id_sigma_at_mean`;
  tau_slope ~ `age|id_sigma`;
  sigma ~ `sigma`;
  slope ~ normal(b, tau_slope);
  level ~ normal(mean_level + rho * tau_level / tau_slope * (slope - b), tau_level * sqrt(1 - rho^2));
  y ~ normal(level[id] + slope[id] .* x, sigma);
}
