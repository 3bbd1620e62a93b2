"""Sampling algorithms for a log density over unconstrained coordinates, one to a file."""
