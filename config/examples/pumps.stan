// Failures of ten pumps, each with its own rate, and the rates drawn from one lognormal law.
data {
  int<lower=1> N;
  vector<lower=0>[N] hours;  // in thousands
  array[N] int<lower=0> failures;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[N] log_rate;
}
transformed parameters {
  vector[N] rate = exp(log_rate);
}
model {
  mu ~ normal(0, 2);
  tau ~ normal(0, 2);
  log_rate ~ normal(mu, tau);
  failures ~ poisson(rate .* hours);
}
generated quantities {
  real new_rate = lognormal_rng(mu, tau);
}
