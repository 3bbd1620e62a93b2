"""How the examples judge a row of a summary."""


def agrees(estimate, exact):
    """Whether a posterior mean is an exact value, to within its Monte Carlo error."""
    return abs(estimate["mean"] - exact) < 4.5 * estimate["mcse_mean"]


def recovers(estimate, truth):
    """Whether the value that generated the data is within the posterior's reach."""
    return abs(estimate["mean"] - truth) < 3.5 * estimate["sd"]
