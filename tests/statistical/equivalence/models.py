"""Random models with their data. A family, a term or a statement model joins with one entry."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from bayesd.schemas.families import RESPONSE_FAMILIES
from tests.statistical.forms.families import drawn
from tests.support.fitting import model_of

ROWS, SITES = 150, 10
ARMS = np.array(["amber", "blue", "cyan"])
ORDINAL = ("cumulative", "sratio", "cratio", "acat")
GRADES = np.array(["poor", "fair", "good"])


def _shares(rng, eta, precision):
    return rng.beta(precision * expit(eta), precision * expit(-eta))


def _overdispersed(rng, eta):
    return rng.poisson(rng.gamma(3, np.exp(1.5 + eta) / 3))


def _kept(rng, eta):
    return rng.random(len(eta)) < 0.7


def _like(family, inverse, **others):
    return lambda rng, eta, _: drawn(rng, family, inverse(eta), others)


# Variations on the families below. They take no groups, and the tests give each just one twin.
VARIATIONS = {
    "exponential": _like("exponential", lambda eta: np.exp(3 + eta)),
    "geometric": _like("geometric", lambda eta: np.exp(1 + eta)),
    "skew_normal": _like("skew_normal", lambda eta: 5 + eta, sigma=0.5, alpha=4),
    "exgaussian": _like("exgaussian", lambda eta: 5 + eta, sigma=0.3, beta=0.7),
    "shifted_lognormal": _like("shifted_lognormal", lambda eta: eta, sigma=0.5, ndt=2),
    "asym_laplace": _like("asym_laplace", lambda eta: 5 + eta, sigma=0.2, quantile=0.3),
    "inverse_gaussian": _like("inverse_gaussian", lambda eta: np.exp(1 + eta), shape=30),
    "von_mises": _like("von_mises", lambda eta: 2 * np.arctan(eta), kappa=12),
    "hurdle_poisson": _like("hurdle_poisson", lambda eta: np.exp(1 + eta), hu=0.3),
    "hurdle_negbinomial": _like("hurdle_negbinomial", lambda eta: np.exp(2 + eta), hu=0.3, shape=3),
    "hurdle_gamma": _like("hurdle_gamma", lambda eta: np.exp(1 + eta), hu=0.3, shape=4),
    "zero_inflated_binomial": lambda rng, eta, n: _kept(rng, eta) * rng.binomial(n, expit(eta)),
    "zero_inflated_beta": _like("zero_inflated_beta", expit, zi=0.3, phi=30),
    "zero_one_inflated_beta": _like("zero_one_inflated_beta", expit, zoi=0.3, coi=0.4, phi=30),
}
# From a generator, the linear predictor and the trials. A second name for a family needs no entry.
RESPONSES = {
    "gaussian": lambda rng, eta, _: rng.normal(5 + eta),
    "student_t": lambda rng, eta, _: 5 + eta + rng.standard_t(5, len(eta)),
    "lognormal": lambda rng, eta, _: rng.lognormal(1 + eta, 0.5),
    "gamma": lambda rng, eta, _: rng.gamma(4, np.exp(1 + eta) / 4),
    "beta": lambda rng, eta, _: _shares(rng, eta, 12).clip(0.001, 0.999),
    "weibull": lambda rng, eta, _: np.exp(1 + eta) * rng.weibull(2, len(eta)),
    "bernoulli": lambda rng, eta, _: np.where(rng.random(len(eta)) < expit(eta), "yes", "no"),
    "binomial": lambda rng, eta, n: rng.binomial(n, expit(eta)),
    "beta_binomial": lambda rng, eta, n: rng.binomial(n, _shares(rng, eta, 3)),
    "poisson": lambda rng, eta, _: rng.poisson(np.exp(1 + eta)),
    "negative_binomial": lambda rng, eta, _: _overdispersed(rng, eta),
    "zero_inflated_poisson": lambda rng, eta, _: _kept(rng, eta) * rng.poisson(np.exp(1.5 + eta)),
    "zero_inflated_negative_binomial": lambda rng, eta, _: (
        _kept(rng, eta) * _overdispersed(rng, 1 + eta)
    ),
    "hurdle_lognormal": lambda rng, eta, _: _kept(rng, eta) * rng.lognormal(1 + eta, 0.5),
    "categorical": lambda rng, eta, _: GRADES[
        (np.outer(eta, [0, -0.5, 0.5]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1)
    ],
    **VARIATIONS,
    **dict.fromkeys(ORDINAL, lambda rng, eta, _: GRADES[np.digitize(rng.logistic(eta), [-0.5, 1])]),
}
CENSORABLE = ("gaussian", "lognormal", "gamma", "weibull", "poisson")
OFFSET = ("poisson", "negative_binomial", "zero_inflated_poisson", "gamma")
MEASURED = ("gaussian", "student_t", "lognormal", "gamma", "weibull", "hurdle_lognormal")
LINEAR = ("gaussian", "student_t", "skew_normal", "exgaussian", "asym_laplace")
MEASURED += (*LINEAR, "exponential", "shifted_lognormal", "inverse_gaussian", "hurdle_gamma")
# Where the first link is not one on which a change of units is a shift.
LINKS = {"inverse_gaussian": "log"}

# Every model has `x`, `arm` and `z`. Subjects are numbered within each arm, and rooms within sites.
TERMS = ("x + arm + z", "x * arm + z", "x + arm + z + x:z", "0 + arm + x + z", "x + arm + scale(z)")
GROUPS = (
    "",
    " + (1|site)",
    " + (1|arm:subject)",
    " + (1|site) + (1|site:room)",
    " + (1 + x||site)",
    " + (1 + x|site)",
)
# Those that other families than the Gaussian take, to keep the fits quick.
_SIMPLE_GROUPS = 3
# A frequency, a share, and a survey's weight.
WEIGHTS = (None, "count", "share", "survey")

# By the family that simulates the response. `{y}` is its unit, and `{slope}` that of a slope in x.
STATEMENTS = {
    "gaussian": (
        "y ~ Normal(level[site] + shift[arm] + b_x * x + b_z * z, sigma{weights})",
        "level[site] ~ Normal(Intercept, tau)",
        "Intercept ~ Normal(0, 10 * {y})",
        "tau ~ HalfNormal({y})",
        "shift[arm] ~ Normal(0, {y})",
        "b_x ~ Normal(0, {slope})",
        "b_z ~ Normal(0, {y})",
        "sigma ~ Exponential(scale={y})",
    ),
    "poisson": (
        "y ~ Poisson(hours * rate[arm] * exp(b_x * x + b_z * z){weights})",
        "rate[arm] ~ Gamma(2, 1)",
        "b_x ~ Normal(0, {slope})",
        "b_z ~ Normal(0, 1)",
    ),
    "binomial": (
        "y ~ Binomial(n, logit_p=base[arm] + b_x * x + b_z * z + tau * u[arm, subject]{weights})",
        "base[arm] ~ Normal(0, 1.5)",
        "u[arm, subject] ~ Normal(0, 1)",
        "tau ~ HalfNormal(1)",
        "b_x ~ Normal(0, {slope})",
        "b_z ~ Normal(0, 1)",
    ),
}
# Most routes refuse these, so their own tests restate them.
WITHOUT_DRAWS = {"cox"}
KINDS = [
    *((family, False) for family in RESPONSES),
    *((family, True) for family in STATEMENTS),
]


@dataclass(frozen=True)
class Case:
    """A study as one user would state it, and how to read its results as the first did."""

    family: str
    lines: tuple[str, ...]
    """Statements, or the right side of a formula."""
    data: dict
    new: dict
    """Rows to predict, of which the last is of new groups."""
    is_formula: bool
    weights: str | None = None
    additions: tuple[str, ...] = ()
    priors: str = "default"
    """Or `given`, or `wide`."""
    levels: dict = field(default_factory=dict)
    fitter: Callable | None = None
    """From the case and a seed, if it is not fitted from JSON at one go."""
    x_unit: float = 1
    """What a 1 of the generated data is written as."""
    y_unit: float = 1
    x_origin: float = 0
    names: dict = field(default_factory=dict)
    """For each text that stands for another in the generated case, that other."""
    log_constant: float = 0
    """What its log likelihood has over the generated case's, apart from units."""

    @property
    def text(self):
        return " ".join([*self.lines, *self.additions])

    @property
    def features(self):
        """What a set of cases should hold, each at least once."""
        parts = {
            part for part in (*TERMS, *GROUPS, "offset(", *self.additions) if part in self.text
        }
        return {*parts, (self.family, self.is_formula), self.weights, self.priors}

    @property
    def is_censored(self):
        return "cens(" in self.text

    @property
    def is_linear(self):
        """Whether the coefficients are in the response's units."""
        return self.family in LINEAR

    @property
    def counted(self):
        """How much each row counts."""
        cells = self.data["w"]
        return cells / cells[cells > 0].mean() if self.weights == "survey" else cells

    @property
    def log_jacobians(self):
        """What the response's unit adds to each row's log likelihood."""
        if self.y_unit == 1:
            return np.zeros(len(self.counted))
        is_density = (self.data["y"] != 0) & ~(self.data["stopped"] & self.is_censored)
        return -np.log(self.y_unit) * is_density * self.counted

    def unit_of(self, parameter):
        """The factor and the shift that take a parameter from the generated case to this one."""
        name = parameter.split("[")[0]
        if name in ("nu", "alpha", "quantile") or name.endswith("_corr"):
            return 1, 0
        if name == "ndt" or (name, self.family) == ("shape", "inverse_gaussian"):
            return self.y_unit, 0
        factor = 1 / self.x_unit if "x" in name else 1
        if self.is_linear:
            return factor * self.y_unit, 0
        is_level = name == "Intercept" or (name == "arm" and self.text.startswith("0 +"))
        return factor, np.log(self.y_unit) * is_level

    def original(self, text):
        for ours, theirs in self.names.items():
            text = text.replace(ours, theirs)
        return text

    def model(self):
        """As a request has it."""
        if not self.is_formula:
            scaled = ", scale_weights=true" * (self.weights == "survey")
            weights = f", weights=w{scaled}" * bool(self.weights)
            units = {"y": self.y_unit, "slope": self.y_unit / self.x_unit}
            return {"statements": [line.format(weights=weights, **units) for line in self.lines]}
        weights = "weights(w, scale=true)" if self.weights == "survey" else "weights(w)"
        additions = " + ".join([*self.additions, *[weights] * bool(self.weights)])
        left = f"y | {additions}" if additions else "y"
        model = {"formula": f"{left} ~ {self.lines[0]}", "family": self.family}
        model["link"] = LINKS.get(self.family)
        return model if self.priors == "default" else model | {"priors": self._priors(model)}

    def _priors(self, model):
        """For the coefficients and the sds, in the case's units."""
        width, priors = 2 if self.priors == "given" else 1000, {}
        for name, variable in model_of(model, self.data, levels=self.levels).variables.items():
            factor, shift = self.unit_of(name)
            if variable.parents or variable.node.hidden or name.endswith("_offset"):
                continue
            if variable.prior.name == "Normal":
                priors[name] = f"Normal({shift}, {width * factor})"
            elif variable.prior.name in ("HalfNormal", "HalfStudentT"):
                priors[name] = f"HalfNormal({width * factor})"
        return priors

    def rival(self):
        """The same without `z`, to be compared with."""
        lines = [line for line in self.lines if not line.startswith("b_z")]
        for term in (" + b_z * z", " + x:z", " + scale(z)", " + z"):
            lines = [line.replace(term, "") for line in lines]
        return replace(self, lines=tuple(lines))

    def __str__(self):
        return f"{self.model()}, with {self.weights or 'no'} weights"


def _columns(rng):
    place = rng.permutation(ROWS)
    return {
        "x": rng.normal(1, 1, ROWS).round(3),
        "z": rng.integers(-1, 3, ROWS),
        "arm": ARMS[place % 3],
        "subject": 1 + place // 3 % 5,
        "site": np.array([f"s{k:02}" for k in range(SITES)])[place // 15],
        "room": 1 + rng.permutation(ROWS) % 3,
        "block": np.array(["north", "south", "west"])[rng.permutation(ROWS) % 3],
        "hours": rng.uniform(0.5, 2, ROWS).round(2),
    }


def _group_effects(rng, data, text):
    def effects(*columns):
        cells = np.column_stack([data[name] for name in columns])
        _, codes = np.unique(cells, axis=0, return_inverse=True)
        return rng.normal(0, 0.5, codes.max() + 1)[codes]

    total = effects("site") * ("site" in text) + effects("arm", "subject") * ("subject" in text)
    total += effects("site", "room") * ("room" in text)
    return total + 0.6 * effects("site") * (data["x"] - 1) * ("x|" in text)


def _weights(rng, kind, x):
    """They go with `x`, so that an average which forgets them is plainly off."""
    if kind is None:
        return np.ones(ROWS)
    if kind == "count":
        return rng.poisson(np.where(x > 1, 2.5, 1.2)) * (x < x.max()) * 1.0
    cells = np.where(x > 1, 1.4, 0.6) * rng.uniform(0.7, 1.3, ROWS)
    return (cells * (900 if kind == "survey" else 1)).round(3)


def random_case(seed):
    """Successive seeds go through every family and statement model."""
    rng = np.random.default_rng(seed)
    family, has_statements = KINDS[seed % len(KINDS)]
    data, additions = _columns(rng), []
    if has_statements:
        lines = STATEMENTS[family]
    else:
        groups = GROUPS if family == "gaussian" else GROUPS[:_SIMPLE_GROUPS]
        groups = GROUPS[:1] if family in VARIATIONS else groups
        offset = " + offset(log(hours))" * (family in OFFSET and rng.random() < 0.7)
        lines = (f"{rng.choice(TERMS)}{offset}{rng.choice(groups)}",)
        if family in ORDINAL:
            lines = (lines[0].removeprefix("0 + "),)
    text = " ".join(lines)
    has_trials = RESPONSE_FAMILIES[family].response == "trials"
    data["n"] = rng.integers(2, 7, ROWS) if has_trials else np.ones(ROWS, dtype=int)
    eta = 0.4 * (data["x"] - 1) + 0.15 * data["z"] + 0.4 * (data["arm"] == "blue")
    eta += _group_effects(rng, data, text) + np.log(data["hours"]) * ("hours" in text)
    y = RESPONSES[family](rng, eta, data["n"])
    data["stopped"] = np.zeros(ROWS, dtype=bool)
    if family in CENSORABLE and not has_statements and rng.random() < 0.5:
        bound = np.quantile(y, 0.8, method="higher")
        y, data["stopped"] = np.minimum(y, bound), y >= bound
        additions.append("cens(stopped)")
    additions += ["trials(n)"] * (has_trials and not has_statements)
    weights = WEIGHTS[rng.choice(len(WEIGHTS), p=[0.25, 0.5, 0.125, 0.125])]
    data |= {"y": y.round(4) if y.dtype == float else y, "w": _weights(rng, weights, data["x"])}
    new = {name: data[name][:3].copy() for name in ("x", "z", "arm", "subject", "site", "room")}
    new["site"][-1], new["subject"][-1] = "s99", 9
    new["x"][0] = np.sort(data["x"])[-2:].mean()  # Past all rows but one, which may not count.
    return Case(
        family,
        lines,
        data,
        new | {"hours": np.array([1, 2, 0.5]), "n": np.ones(3, dtype=int)},
        is_formula=not has_statements,
        weights=weights,
        additions=tuple(additions),
        priors="given" if has_statements or rng.random() < 0.25 else "default",
        levels={"y": GRADES.tolist()} if family in ORDINAL else {},
    )
