"""A probabilistic model on the graph: distributions, variables, coordinates and draws."""
