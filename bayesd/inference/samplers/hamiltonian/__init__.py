"""The general sampler: Hamiltonian Monte Carlo on compiled gradients, one chain in each lane."""
