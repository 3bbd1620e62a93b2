"""Models that use every operation, distribution and kind of parameter between them."""

import numpy as np

from bayesd.inference.model.coordinates import Space
from tests.support.fitting import model_of

_rng = np.random.default_rng(5)
DATA = {
    "y": _rng.normal(size=12),
    "x": _rng.normal(size=12),
    "t": _rng.gamma(3, size=12),
    "share": _rng.beta(3, 3, size=12),
    "amount": _rng.gamma(3, size=12) * (np.arange(12) % 3 > 0),
    "count": _rng.poisson(2, size=12),
    "flag": np.arange(12) % 3 == 0,
    "grade": np.arange(12) % 3,
    "X": _rng.normal(size=(12, 2)),
    "votes": _rng.multinomial(5, [0.2, 0.3, 0.5], size=12),
    "g": list("abc") * 4,
    "h": list("uv") * 6,
    "lab": list("ppq") * 4,
    "weather": list("sssrrsrssrrr"),
    "step": np.arange(12),
    "short": [0.3, -0.2, 1.1],
    "single": 4,
}

MODELS = {
    "arithmetic": [
        "a ~ Normal(0, 1)",
        "b ~ Beta(2, 2)",
        "u = exp(a) + expm1(b) - log(b) * log10(b) / log1p(b) + sqrt(b) + abs(a) + b^a + a^2",
        "v = sin(a * x) + cos(a) + tanh(a) + logit(b) + invlogit(a) + softplus(-a) + gammaln(b)",
        "w = min(a, x) + max(a, x) + invprobit(a * x) + invcloglog(a) + where(a > x, a, b) + b^3",
        "tests = (a < x) + (a <= x) - (a >= x) + (a == x) + (a != x) + (a > 0 and x > 0)",
        "y ~ Normal(u + v + w + tests + (not (a > 0 or x > 0)), 10)",
    ],
    "vectors": [
        "b ~ Normal(0, 1, shape=2)",
        "c ~ Normal(0, 1, shape=4, ordered=true)",
        "M ~ Normal(0, 1, shape=[2, 2])",
        "k = sum(b) + mean(c) + sd(c) + min(c) + max(M) + cumsum(c)[2] + softmax(c)[1] + b @ b",
        "mu = X @ b + (X @ M)[:, 1] + c[grade] + (transpose(M) @ M @ b)[0] + sum(c[1:3])",
        "y ~ Normal(k + mu - mean(mu) + max(mu) + [a * x, b[0], x][:, 0] + bs(x, df=4) @ c, 9)",
        "a ~ Flat()",
        "target += -(smooth(x, k=5) @ c)^2",
        "target += -sum((y - a)^2) + log(invlogit(a * x))",
    ],
    "groups": [
        "u[g] ~ Normal(m[lab], tau)",
        "m[lab] ~ StudentT(4, 0, 1)",
        "tau ~ HalfCauchy(1)",
        "v[g, h] ~ Laplace(u[g], tau)",
        'f[C(g, reference="b")] ~ Cauchy(0, 1)',
        "R ~ LKJCorr(2, 2)",
        "s ~ HalfStudentT(4, 1, shape=2)",
        "r[g] ~ MvNormal([0, 1], chol=diag(s) @ cholesky(R))",
        "y ~ Logistic(u[g] + v[g, h] + f[g] + r[g, 0] + X @ r[g] + r[g][1] * x, tau, weights=t)",
        "X ~ MvNormal([tau, x], tau=R)",
    ],
    "bounds": [
        "lo ~ Normal(-5, 1)",
        "a ~ Uniform(lo, 9)",
        "b ~ TruncatedNormal(0, 1, upper=a)",
        "c ~ TruncatedNormal(0, 1, lower=0, upper=2, shape=3, ordered=true)",
        "d ~ LogNormal(b, c[0], shape=2)",
        "e ~ InverseGamma(3, 1, shape=[2, 3], ordered=true)",
        "f ~ HalfFlat()",
        "g2 ~ Mixture([0.5, 0.5], [Exponential(f), Gamma(2, 1)])",
        "log(t) ~ Normal(a, d[0])",
        "logit(share) ~ Normal(b, e[0, 1])",
        "short ~ Normal(c, g2)",
    ],
    "counts": [
        "a ~ Normal(0, 1)",
        "s ~ Exponential(1)",
        "w ~ Dirichlet([2, 2, 2])",
        "count ~ Mixture(w, [Poisson(s), NegativeBinomial(exp(a * x), s), BetaBinomial(s, 2, 20)])",
        "grade ~ Mixture(w, [OrderedLogistic(a * x, [0, s]), OrderedProbit(a, [0, s]), "
        "Categorical(logit_p=[0, a * x, s])])",
        "single ~ Mixture(w, [ZeroInflatedPoisson(w[0], s), Binomial(9, logit_p=a), "
        "ZeroInflatedNegativeBinomial(w[1], s, 2)])",
        "flag ~ Bernoulli(logit_p=a * x)",
        "votes ~ Multinomial(5, w)",
    ],
    "survival": [
        "a ~ Normal(0, 1)",
        "s ~ HalfNormal(1)",
        "t ~ Censored(Weibull(s, exp(a * x)), right=flag, left=grade == 1)",
        "count ~ Censored(Poisson(s), right=flag)",
        "amount ~ Mixture([0.5, 0.5], [HurdleLogNormal(invlogit(a), a), HurdleGamma(0.6, s, 1)])",
    ],
    "skewed": [
        "a ~ VonMises(0, 2)",
        "s ~ ShiftedLogNormal(0, 0.3, 0.5)",
        "w ~ Dirichlet([2, 2, 2])",
        "y ~ Mixture(w, [SkewNormal(a, x, s), ExGaussian(a, s, 2), AsymmetricLaplace(s, a, 1)])",
        "t ~ Wald(s, exp(inv_tan_half(a * x)))",
        "count ~ Mixture(w, [HurdlePoisson(w[0], s), HurdleNegativeBinomial(w[1], s, 2), "
        "ZeroInflatedBinomial(w[2], 20, invcauchit(a))])",
        "share ~ ZeroInflatedBeta(w[0], s, 2)",
        "flag ~ ZeroOneInflatedBeta(w[0], w[1], s, exp(tan_half(w[2])))",
    ],
    "categories": [
        "a ~ Normal(0, 1)",
        "c ~ Normal(0, 1, shape=2, ordered=true)",
        "R ~ LKJCorr(2, 2)",
        "grade ~ Mixture([0.1, 0.2, 0.3, 0.4], [StoppingRatio(invlogit(c - a * x)), "
        "ContinuationRatio(invprobit(c)), AdjacentCategory(invcloglog(a * x - c)), "
        "OrderedCloglog(a * x, c)])",
        "[y, log(t)] ~ MvStudentT(exp(a), c * x, sigma=[exp(a * x), 2], corr=R)",
    ],
    "recurrence": [
        "a ~ Beta(2, 2)",
        "s ~ HalfNormal(1)",
        "v = s + a * lag(y^2, first=0) + (1 - a) * lag(v, first=s)",
        "y ~ Normal(0, sqrt(v))",
    ],
    "chains": [
        "P[weather] ~ Dirichlet([2, 2])",
        "weather ~ MarkovChain(P, init=stationary(P))",
        "Q ~ LKJCorr(3, 1.5, shape=[2, 3, 3])",
        "k ~ DiscreteUniform(0, 1)",
        "b ~ Normal(0, 1, shape=2)",
        "y ~ Normal(b[k] + b[x > k] + Q[k, 0, 1] + [x, b[0]][:, k], 1)",
    ],
}


def example(name):
    return model_of(MODELS[name], DATA, **{"time": "step"} if name == "recurrence" else {})


def points_in(space: Space, count):
    points = np.random.default_rng(3).normal(0, 0.6, (count, space.dimension))
    return np.where(space.discrete, points > 0, points)
