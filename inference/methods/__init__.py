"""The ways to fit a model, one algorithm to a file."""
