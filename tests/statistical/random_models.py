"""Random models from the grammar, and how far two fits of one model are apart."""

import numpy as np
from scipy.special import expit

# Some of these allow a shortcut, and some only look as if they did.
PRIORS = (
    "Normal(0, 2)",
    "Normal(1, tau=0.5)",
    "StudentT(4, 0, 1.5)",
    "Laplace(0, 1)",
    "Uniform(-1, 3)",
    "HalfNormal(2)",
    "Gamma(2, 2)",
    "TruncatedNormal(0, 2, lower=-0.5)",
)
SCALES = ("HalfNormal(1)", "Exponential(1)", "LogNormal(-0.5, 0.5)", "Gamma(2, 3)")
# A term, and its further statements; {c} and {d} are new coefficients, and {t} is a new scale.
TERMS = (
    ("{c} * x",),
    ("w * {c} / 2",),
    ("{c} * x * w",),
    ("{c} * (x - mean(x)) - {c} * w / 3",),
    ("{c} * x + {c} * {d} * w",),
    ("{c} * exp(-{t} * abs(w))",),
    ('where(g == "a", {c}, {d} * x)',),
    ("X @ v{n}", "v{n} ~ Normal(0, {t}, shape=3)"),
    ("v{n}[g]", "v{n}[g] ~ Normal(0, {t})"),
    ("v{n}[h] * x", "v{n}[h] ~ Normal({c}, {t})"),
    ("{t} * v{n}[h]", "v{n}[h] ~ Normal(0, 1)"),
    ("v{n}[g, h]", "v{n}[g, h] ~ Normal(k{n}[g], {t})", "k{n}[g] ~ Normal(0, 0.5)"),
    ("v{n}[g] - mean(v{n})", "v{n}[g] ~ Normal(0, 1)"),
    (
        "v{n}[h, 0] + v{n}[h, 1] * w",
        "v{n}[h] ~ MvNormal([0, 0], chol=diag([{t}, 0.5]) @ cholesky(R{n}))",
        "R{n} ~ LKJCorr(2, 3)",
    ),
)
LIKELIHOODS = (
    ("y ~ Normal(eta, {t})", lambda rng, eta: rng.normal(eta)),
    ("y ~ Normal(eta, {t} * se)", lambda rng, eta: rng.normal(eta)),
    ("y ~ Normal(eta, sqrt(se^2 + {t}^2))", lambda rng, eta: rng.normal(eta, 1.3)),
    ("log(y) ~ Normal(eta, {t}, weights=se)", lambda rng, eta: rng.lognormal(eta)),
    ("y ~ LogNormal(eta, {t})", lambda rng, eta: rng.lognormal(eta)),
    ("y ~ StudentT(5, eta, {t})", lambda rng, eta: eta + rng.standard_t(5, len(eta))),
    ("y ~ Binomial(4, invlogit(eta))", lambda rng, eta: rng.binomial(4, expit(eta))),
    ("y ~ Poisson(se * exp(eta))", lambda rng, eta: rng.poisson(np.exp(eta))),
    ("y ~ Gamma(1 + {t}, (1 + {t}) / exp(eta))", lambda rng, eta: rng.gamma(2, np.exp(eta) / 2)),
)


def random_model(seed):
    """Statements and data."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([15, 40, 200]))
    x, w = rng.normal(size=(2, rows))
    g, h = rng.integers(4, size=rows), rng.integers(6, size=rows)
    g[0] = 0
    likelihood, simulate = LIKELIHOODS[rng.integers(len(LIKELIHOODS))]
    y = simulate(rng, 0.3 + 0.5 * x + 0.3 * w + rng.normal(0, 0.5, 4)[g] + rng.normal(0, 0.3, 6)[h])
    data = {"y": y, "x": x, "w": w, "g": np.array(list("abcd"))[g], "h": h}
    data |= {"se": rng.uniform(0.5, 1.5, rows), "X": rng.normal(size=(rows, 3))}
    chosen = [TERMS[place] for place in rng.choice(len(TERMS), rng.integers(1, 4), replace=False)]
    terms, statements = [], []
    for number, (first, *rest) in enumerate([(likelihood,), ("{c}",), *chosen]):
        names = {letter: f"{letter}{number}" for letter in "cdt"}
        terms.append(first.format(n=number, **names))
        statements += [line.format(n=number, **names) for line in rest]
        for letter, name in names.items():
            if f"{{{letter}}}" in " ".join([first, *rest]):
                statements.append(f"{name} ~ {rng.choice(SCALES if letter == 't' else PRIORS)}")
    return [terms[0], f"eta = {' + '.join(terms[1:])}", *statements], data


def disagreement(first, second):
    """The largest gap between two fits' means or quantiles, in Monte Carlo standard errors."""
    a, b = first.posterior, second.posterior
    varying = a.pooled.std(axis=1) > 0
    sizes = [np.minimum(np.minimum(p.mixing.ess_bulk, p.mixing.ess_tail), p.draws) for p in (a, b)]
    noise = np.sqrt(1 / sizes[0] + 1 / sizes[1])[varying]
    a, b = a.pooled[varying], b.pooled[varying]
    gaps = [(a.mean(axis=1) - b.mean(axis=1)) / b.std(axis=1)]
    for p in (0.05, 0.5, 0.95):
        point = np.quantile(np.c_[a, b], p, axis=1)[:, None]
        gaps.append(((a < point).mean(axis=1) - (b < point).mean(axis=1)) / np.sqrt(p * (1 - p)))
    return float(np.max(np.abs(gaps) / noise))
