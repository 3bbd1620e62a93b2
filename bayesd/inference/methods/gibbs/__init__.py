"""Gibbs sampling, with a Metropolis step for each block that has no exact conditional."""
