data {
  int N, N_id;
  vector[N] conc, t, dose;
  array[N] int id;
}
parameters {
  real mu_ka, mu_cl;
  real<offset=3.5, multiplier=0.5> log_volume;
  real<lower=0> tau_ka, tau_cl, sigma;
  vector[N_id] log_ka, log_cl;
}
model {
  vector[N_id] ka = exp(log_ka);
  vector[N_id] ke = exp(log_cl - log_volume);
  vector[N_id] gain = ka ./ (exp(log_volume) * (ka - ke));
  mu_ka ~ std_normal();
  mu_cl ~ normal(1, 1);
  log_volume ~ normal(3.5, 0.5);
  [tau_ka, tau_cl, sigma] ~ normal(0, 0.5);
  log_ka ~ normal(mu_ka, tau_ka);
  log_cl ~ normal(mu_cl, tau_cl);
  conc ~ lognormal(log(dose .* gain[id] .* (exp(-ke[id] .* t) - exp(-ka[id] .* t))), sigma);
}
