"""Small models whose posteriors and evidences are known in closed form."""

import numpy as np
from scipy import special, stats

COIN = ["heads ~ Binomial(tosses, p)", "p ~ Beta(2, 3)"], {"heads": 3, "tosses": 20}
COIN_POSTERIOR = stats.beta(5, 20)
COIN_EVIDENCE = stats.betabinom(20, 2, 3).logpmf(3)


class ConjugateLine:
    """A line with normal coefficients given an inverse gamma variance."""

    statements = [
        "y ~ Normal(a + b * x, sqrt(v))",
        "a ~ Normal(0, 3 * sqrt(v))",
        "b ~ Normal(0, 3 * sqrt(v))",
        "v ~ InverseGamma(3, 2)",
    ]

    def __init__(self, rows=25, slope=0.7, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.normal(1, 1, rows)
        y = 1 + slope * x + rng.normal(0, 1, rows)
        self.data, self.design = {"x": x, "y": y}, np.c_[np.ones(rows), x]
        self.shape = np.linalg.inv(self.design.T @ self.design + np.eye(2) / 9)
        self.mean = self.shape @ self.design.T @ y
        self.alpha, self.beta = 3 + rows / 2, 2 + y @ (y - self.design @ self.mean) / 2
        scales = np.sqrt(np.diag(self.shape) * self.beta / self.alpha)
        self.posteriors = {
            "a": stats.t(2 * self.alpha, self.mean[0], scales[0]),
            "b": stats.t(2 * self.alpha, self.mean[1], scales[1]),
            "v": stats.invgamma(self.alpha, scale=self.beta),
        }
        self.log_evidence = stats.multivariate_t(
            shape=2 / 3 * (np.eye(rows) + 9 * self.design @ self.design.T), df=6
        ).logpdf(y)


class Schools:
    """Estimates with known errors, pooled; integrated over a fine grid of the scale."""

    statements = [
        "y ~ Normal(theta[school], se)",
        "theta[school] ~ Normal(mu, tau)",
        "mu ~ Normal(0, 5)",
        "tau ~ HalfNormal(5)",
    ]

    def __init__(self, groups=8, spread=4, seed=1):
        rng = np.random.default_rng(seed)
        self.se = rng.uniform(2, 5, groups)
        self.y = rng.normal(3, np.hypot(spread, self.se))
        self.data = {"y": self.y, "se": self.se, "school": np.arange(groups)}
        grid = np.linspace(0.02, 30, 750)
        logs = np.array([self.log_marginal(tau) for tau in grid]) + stats.halfnorm(0, 5).logpdf(
            grid
        )
        self.log_evidence = special.logsumexp(logs) + np.log(grid[1] - grid[0])
        self.tau = on_grid(grid, logs)

    def log_marginal(self, tau):
        """By Bayes' rule at mu = 0: likelihood times prior over posterior."""
        sds = np.hypot(self.se, tau)
        precision = 1 / 25 + np.sum(sds**-2)
        mean = np.sum(self.y / sds**2) / precision
        ratio = (precision * mean**2 - np.log(25 * precision)) / 2
        return stats.norm.logpdf(self.y, 0, sds).sum() + ratio


def on_grid(grid, logs):
    """The distribution with these log densities at evenly spaced points."""
    step = grid[1] - grid[0]
    edges = np.append(grid, grid[-1] + step) - step / 2
    return stats.rv_histogram((special.softmax(logs), edges), density=False)
