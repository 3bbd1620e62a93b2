"""Numerical kernels that know nothing of models: Cholesky factors and special functions."""
