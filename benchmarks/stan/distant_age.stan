// It samples the levels at the mean age. For two effects, LKJ(1) is a uniform correlation.
data {
  int N, N_id;
  vector[N] y, age;
  array[N] int id;
}
transformed data {
  real centre = mean(age);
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
  vector[N_id] at_zero = level - slope * centre;
  a ~ `Intercept`;
  b ~ `age`;
  tau_level ~ `1|id_sigma`;
  tau_slope ~ `age|id_sigma`;
  sigma ~ `sigma`;
  slope ~ normal(b, tau_slope);
  at_zero ~ normal(a + rho * tau_level / tau_slope * (slope - b), tau_level * sqrt(1 - rho^2));
  y ~ normal(level[id] + slope[id] .* x, sigma);
}
