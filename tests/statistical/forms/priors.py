"""Shrinkage priors, and group terms with links, memberships, strata, tails and relatives."""

import numpy as np

from tests.statistical.forms.curves import NOISE, noisy
from tests.statistical.forms.form import Form

OTHERS = [f"z{k}" for k in range(5)]
GROUPS = {"*": "normal(0, 1)", "*_sigma": "lognormal(-0.5, 0.3)"}


def shrunk(prior, sds):
    def simulate(rng, rows):
        level, sigma, design = rng.normal(), rng.lognormal(-1, 0.3), rng.normal(size=(6, rows))
        design /= design.std(axis=1, keepdims=True)
        truth, scales = sds(rng, sigma)
        slopes = rng.normal(0, scales)
        truth |= {"x": slopes[0], "z0": slopes[1], "Intercept": level, "sigma": sigma}
        data = dict(zip(["x", *OTHERS], design, strict=True))
        return truth, data | {"y": rng.normal(level + slopes @ design, sigma)}

    formula = f"y ~ x + {' + '.join(OTHERS)}"
    brms = f"f <- bf({formula}); priors <- prior({prior}, class = b)"
    return Form({"formula": formula, "priors": NOISE | {"*": prior}}, simulate, brms)


def horseshoe(rng, sigma):
    tau, local = sigma * abs(rng.standard_cauchy()), rng.standard_cauchy(6)
    slab = 2 / rng.gamma(2)
    scales = tau * np.sqrt(4 * slab * local**2 / (4 * slab + tau**2 * local**2))
    return {"hs_global": tau, "hs_slab": slab}, scales


def r2d2(rng, sigma):
    r2 = rng.beta(1, 1)
    return {"R2D2_R2": r2}, sigma * np.sqrt(rng.dirichlet([0.5] * 6) * r2 / (1 - r2))


def count_of(rows):
    return min(rows // 5, 200)


def pairs(rng, count):
    """Two sds, a correlation under lkj(2), and each group's two effects."""
    sds, rho = rng.lognormal(-0.5, 0.3, 2), 2 * rng.beta(2, 2) - 1
    return sds, rho, sds * rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], count)


def linked(rng, rows):
    x, g = rng.normal(size=rows), np.arange(rows) % count_of(rows)
    (sds, rho, u), (a, b), c = pairs(rng, count_of(rows)), rng.normal(size=2), rng.normal(-1, 0.3)
    truth = {"x": b, "1|g_sigma": sds[0], "sigma_1|g_sigma": sds[1], "g_corr[1,sigma_1]": rho}
    return truth, {"x": x, "g": g, "y": rng.normal(a + b * x + u[g, 0], np.exp(c + u[g, 1]))}


def grouped(term, effects, priors=None, data2="", **more):
    def simulate(rng, rows):
        x, g, slope = rng.normal(size=rows), np.arange(rows) % count_of(rows), rng.normal()
        truth, added, columns = effects(rng, x, g)
        return noisy(rng, truth | {"x": slope}, slope * x + added, x=x, g=g, **columns)

    model = {"formula": f"y ~ x + {term}", "priors": NOISE | GROUPS | (priors or {})}
    return Form(model, simulate, f"{data2}f <- bf(y ~ x + {term})", **more)


def members(rng, x, g):
    sd, h, (v, w) = rng.lognormal(-0.5, 0.3), rng.permutation(g) + 1, 0.1 + rng.random((2, len(g)))
    u = rng.normal(0, sd, g.max() + 2)
    truth = {"1|mm(g, h)_sigma": sd, "1|mm(g, h)[1]": u[1]}
    return truth, (v * u[g] + w * u[h]) / (v + w), {"h": h, "v": v, "w": w}


def strata(rng, x, g):
    (first, rho, u), (second, _, v) = pairs(rng, g.max() + 1), pairs(rng, g.max() + 1)
    own = np.where(g[:, None] % 2, v[g], u[g])
    truth = {"1|g_sigma[a]": first[0], "x|g_sigma[b]": second[1], "g_corr[a,1,x]": rho}
    return truth, own[:, 0] + own[:, 1] * x, {"arm": np.array(["a", "b"])[g % 2]}


def tailed(rng, x, g):
    (sds, rho, u), nu = pairs(rng, g.max() + 1), rng.gamma(8, 1 / 1.5)
    u *= np.sqrt(nu / rng.chisquare(nu, (len(u), 1)))
    truth = {"g_nu": nu, "1|g_sigma": sds[0], "g_corr[1,x]": rho, "x|g[0]": u[0, 1]}
    return truth, u[g, 0] + u[g, 1] * x, {}


def kinship(count):
    return 0.7 ** np.abs(np.arange(count) - np.arange(count)[:, None])


def related(rng, x, g):
    sds, rho, u = pairs(rng, g.max() + 1)
    u = np.linalg.cholesky(kinship(len(u))) @ u
    truth = {"1|g_sigma": sds[0], "x|g_sigma": sds[1], "g_corr[1,x]": rho, "1|g[0]": u[0, 0]}
    return truth, u[g, 0] + u[g, 1] * x, {}


def table(rows):
    return {
        "tables": {"A": {str(k): own.tolist() for k, own in enumerate(kinship(count_of(rows)))}}
    }


LKJ = {"*_corr": "lkj(2)"}
FORMS = {
    "horseshoe": shrunk("horseshoe(scale_slab=2)", horseshoe),
    "R2D2": shrunk("R2D2()", r2d2),
    "linked_groups": Form(
        {
            "formula": ["y ~ x + (1|p|g)", "sigma ~ (1|p|g)"],
            "priors": GROUPS
            | LKJ
            | {"Intercept": "normal(0, 1)", "sigma_Intercept": "normal(-1, 0.3)"},
        },
        linked,
        "f <- bf(y ~ x + (1|p|g), sigma ~ (1|p|g))",
    ),
    "mm": grouped("(1|mm(g, h, weights=cbind(v, w)))", members),
    "gr_by": grouped("(x|gr(g, by=arm))", strata, LKJ),
    "gr_student": grouped('(x|gr(g, dist="student"))', tailed, LKJ | {"g_nu": "gamma(8, 1.5)"}),
    "gr_cov": grouped(
        "(x|gr(g, cov=A))",
        related,
        LKJ,
        "k <- 0:max(d$g); A <- 0.7^abs(outer(k, k, '-')); dimnames(A) <- list(k, k);"
        "data2 <- list(A = A); ",
        fields=table,
    ),
}
