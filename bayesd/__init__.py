"""A REST service that fits Bayesian models and checks its answers."""
