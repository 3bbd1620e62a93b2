"""Contrasts, scales, grids and the choice of a best value, in `effects` and in queries."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import special, stats

from bayesd.schemas.errors import InputError
from tests.inference.analysis.test_populations import DATA, assert_draws, formula, made_up
from tests.support.asking import LINE, ask, fit_from, line_data
from tests.support.fitting import LIMIT, fit_of

ARMS = {"arm": list("ABC"), "n": [400, 600, 500], "k": [40, 72, 61]}
RATES = ["k ~ Binomial(n, p[arm])", "p[arm] ~ Beta(1, 1)"]
P = np.random.default_rng(0).beta([41, 73, 62], [361, 529, 440], (4000, 3))


@pytest.fixture(scope="module")
def arms():
    return fit_from(RATES, ARMS, {"p": P})


def pairs(reply):
    return [each["value"] + each["reference"] for each in reply["contrasts"]]


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [("reference", ["BA", "CA"]), ("pairwise", ["BA", "CA", "CB"]), ("sequential", ["BA", "CB"])],
)
@pytest.mark.parametrize(
    ("scale", "compare", "rope"),
    [
        ("difference", np.subtract, [-0.01, 0.01]),
        ("ratio", np.divide, [0.9, 1.1]),
        ("odds_ratio", lambda a, b: np.exp(special.logit(a) - special.logit(b)), [0.9, 1.1]),
    ],
)
def test_contrasts_on_each_scale(arms, kind, wanted, scale, compare, rope):
    reply = ask(arms, "effects", variable="arm", contrasts=kind, scale=scale, rope=rope)
    assert (pairs(reply), reply["scale"]) == (wanted, scale)
    for contrast, pair in zip(reply["contrasts"], wanted, strict=True):
        after, before = (P[:, "ABC".index(arm)] for arm in pair)
        draws = compare(after, before)
        assert_draws(contrast, draws, 1e-9)
        assert contrast["p_positive"] == (after > before).mean()
        assert contrast["p_rope"] == ((rope[0] < draws) & (draws < rope[1])).mean()


def test_the_best_arm_and_the_expected_loss(arms):
    for best, sign in (("highest", 1), ("lowest", -1)):
        found = ask(arms, "effects", variable="arm", best=best)["predictions"]
        losses = (sign * P).max(axis=1, keepdims=True) - sign * P
        assert [each["p_best"] for each in found] == pytest.approx((losses == 0).mean(axis=0))
        assert [each["expected_loss"] for each in found] == pytest.approx(losses.mean(axis=0))
    x = np.linspace(0, 0.3, 3001)
    exact = np.trapezoid(stats.beta.pdf(x, 73, 529) * stats.beta.cdf(x, 41, 361), x)
    tied = ask(arms, "effects", variable="arm", values=["B", "A", "B"])["predictions"]
    assert tied[0]["p_best"] == tied[2]["p_best"]
    assert abs(tied[0]["p_best"] - exact) < LIMIT * 0.5 / np.sqrt(len(P))


def test_a_ratio_to_what_may_be_zero_has_no_mean():
    fit, d = made_up(formula("x ~ u", "gaussian"))
    reply = ask(fit, "effects", variable="u", values=[0, 1], scale="ratio")
    [contrast] = reply["contrasts"]
    assert (contrast["mean"], contrast["p_positive"]) == (None, (d["u"] > 0).mean())
    assert "unstable_ratio" in codes(reply)
    with pytest.raises(InputError, match="no probability"):
        ask(fit, "effects", variable="u", scale="odds_ratio")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rope": [1, 0]}, "lower end first"),
        ({"rope": [-0.1, 0.1], "scale": "ratio"}, "around 1"),
        ({"grid": "balanced", "weights": "n"}, "takes no 'weights'"),
        ({"time": 1}, "goes with the scale"),
        ({"scale": "hazard_ratio"}, "with a CDF"),
    ],
)
def test_options_that_do_not_agree(arms, options, message):
    with pytest.raises((InputError, ValidationError), match=message):
        ask(arms, "effects", variable="arm", **options)


class TestHazards:
    TIMES = DATA | {"t": np.random.default_rng(2).gamma(3, size=len(DATA["x"]))}

    def ratio(self, model, **options):
        fit, d = made_up(model, self.TIMES)
        asked = {"variable": "x", "values": [0, 1], "scale": "hazard_ratio"} | options
        return ask(fit, "effects", **asked), d

    def test_cox(self):
        reply, d = self.ratio(formula("t ~ x + u + (x|g)", "cox"), scale=None, groups="new")
        assert (reply["scale"], reply["times"]) == ("hazard_ratio", {})
        assert reply["contrasts"][0]["median"] == pytest.approx(np.median(np.exp(d["x"])))
        assert_draws(reply["average_slopes"][0], d["x"], 1e-6)
        with pytest.raises(InputError, match="baseline hazard of its own"):
            self.ratio(formula("t ~ x + strata(kind)", "cox"), variable="kind", values=[])

    def test_weibull_at_any_time(self):
        for time in (None, 20):
            reply, d = self.ratio(formula("t | cens(y) ~ x + u", "weibull"), time=time)
            ratios = np.exp(-d["alpha"] * d["x"])
            assert reply["contrasts"][0]["median"] == pytest.approx(np.median(ratios))
            assert "not_proportional" not in codes(reply)

    def test_a_geometric_hazard_is_the_same_at_any_time(self):
        early, late = (self.ratio(formula("y ~ x", "geometric"), time=t)[0] for t in (0, 5))
        assert early["contrasts"][0]["median"] == pytest.approx(late["contrasts"][0]["median"])
        assert "not_proportional" not in codes(early)

    @pytest.mark.parametrize("model", [("t ~ x", "lognormal"), ("log(t) ~ x", "gaussian")])
    def test_hazards_that_are_not_proportional_are_of_one_time(self, model):
        reply, d = self.ratio(formula(*model), time=2)
        laws = (
            stats.lognorm(d["sigma"], scale=np.exp(d["Intercept"] + x * d["x"])) for x in (0, 1)
        )
        before, after = (law.pdf(2) / law.sf(2) for law in laws)
        assert reply["predictions"][0]["median"] == pytest.approx(np.median(before))
        assert reply["contrasts"][0]["median"] == pytest.approx(np.median(after / before))
        assert (reply["times"], "not_proportional" in codes(reply)) == ({"t": 2}, True)
        with pytest.raises(InputError, match="no hazard at -1"):
            self.ratio(formula(*model), time=-1)


class TestBalancedGrid:
    """The figures are those of emmeans 2.0.4, after R's `lm` and `glm` on these data."""

    @pytest.fixture
    def data(self):
        rng, rows = np.random.default_rng(5), 240
        arm, site = rng.choice(3, rows, p=[0.5, 0.3, 0.2]), rng.choice(2, rows, p=[0.75, 0.25])
        x, flag = rng.normal(1, 1, rows), 1 * (rng.random(rows) < 0.2)
        y = arm * (1 + site) + x + 2 * flag + rng.normal(size=rows)
        k = 1 * (rng.logistic(size=rows) < arm - 2 * site + x - 1)
        labels = {"arm": np.array(list("ABC"))[arm], "site": np.array(list("ns"))[site]}
        return labels | {"x": x, "flag": flag, "y": y, "k": k}

    def test_a_linear_model(self, data):
        fit = fit_of({"formula": "y ~ arm * site + x + flag"}, data)

        def agree(part, means, errors, **options):
            found = ask(fit, "effects", variable="arm", grid="balanced", **options)[part]
            for effect, mean, error in zip(found, means, errors, strict=True):
                assert abs(effect["mean"] - mean) < LIMIT * error / np.sqrt(2000)
                assert effect["sd"] == pytest.approx(error, rel=LIMIT / np.sqrt(4000))

        agree("predictions", [2.04357, 3.51708, 5.15451], [0.10473, 0.13098, 0.14762])
        agree(
            "predictions", [3.09296, 4.56647, 6.20390], [0.12183, 0.14372, 0.15701], data={"x": 2}
        )
        means, errors = [1.47351, 3.11094, 1.63743], [0.15553, 0.17061, 0.18680]
        agree("contrasts", means, errors, contrasts="pairwise")
        means, errors = [1.10818, 1.83884, 1.33162, 1.94324], [0.15760, 0.26932, 0.20164, 0.31502]
        agree("contrasts", means, errors, contrasts="sequential", by="site")

    def test_a_logistic_model_at_its_estimates(self, data):
        estimates = {"Intercept": -1.224828154, "arm": [1.388455816, 2.320239725]}
        estimates |= {"site": -1.510620721, "x": 0.828716726}
        fit, _ = made_up(formula("k ~ arm + site + x"), data, **estimates)
        asked = {"variable": "arm", "grid": "balanced"}
        found = [each["mean"] for each in ask(fit, "effects", **asked)["predictions"]]
        assert found == pytest.approx([0.260392207, 0.544755498, 0.731830818])
        reply = ask(fit, "effects", **asked, by="site", scale="odds_ratio", contrasts="pairwise")
        found = [each["mean"] for each in reply["contrasts"][::2]]
        assert found == pytest.approx([4.00865517, 10.17811396, 2.53903455])

    def test_groups_and_weights(self):
        data = DATA | {"kind": np.where(DATA["g"] < 2, "a", "b")}
        fit, d = made_up(formula("z | weights(w) ~ y + x + kind + (1|kind:g)", "gaussian"), data)
        fixed = d["Intercept"] + d["x"] * np.average(DATA["x"], weights=DATA["w"]) + d["kind"].T / 2
        asked = {"variable": "y", "grid": "balanced"}
        reply = ask(fit, "effects", **asked)
        assert (reply["groups"], reply["warnings"]) == ("new", [])
        assert_draws(reply["predictions"][0], fixed[0], 1e-9)
        own = (d["1|kind:g"][:, :2].mean(axis=1) + d["1|kind:g"][:, 2:].mean(axis=1)) / 2
        assert_draws(
            ask(fit, "effects", **asked, groups="fitted")["predictions"][0], fixed[0] + own
        )


class TestOrders:
    def means(self, fit, text, **options):
        results = ask(fit, "query", expressions={"v": text}, **options)["results"]
        return {name: own["mean"] for name, own in results.items()}

    def test_ranks_and_winners_keep_their_labels(self, arms):
        names, wins = ["v[A]", "v[B]", "v[C]"], np.bincount(P.argmax(axis=1)) / len(P)
        ranks = 1 + (-P).argsort(axis=1).argsort(axis=1).mean(axis=0)
        assert self.means(arms, "rank(-p)") == pytest.approx(dict(zip(names, ranks, strict=True)))
        for text in ("argmax(p)", "argmin(-p)", "rank(-p) == 1"):
            assert self.means(arms, text) == pytest.approx(dict(zip(names, wins, strict=True)))
        for text in ('argmax(p) == "B"', "argmax(p) == 1", '1 - ("B" != argmax(p))'):
            assert self.means(arms, text)["v"] == pytest.approx(wins[1])
        rows = self.means(arms, "argmax(expected(k))", data={"arm": ["C", "A", "B"], "n": 1})
        assert list(rows.values()) == pytest.approx(wins[[2, 0, 1]])

    def test_a_reference_level_takes_part_and_numbers_are_labels(self):
        fit, d = made_up(formula("x ~ C(w)", "gaussian"))
        [name] = [name for name in d if "w" in name]
        winners = np.pad(d[name], [(0, 0), (1, 0)]).argmax(axis=1)
        assert self.means(fit, f"argmax(`{name}`)")["v[1]"] == (winners == 0).mean()
        assert self.means(fit, f"argmax(`{name}`) == 3")["v"] == (winners == 2).mean()

    def test_slices_by_label(self, arms):
        a, b, c = P.mean(axis=0)
        assert self.means(arms, 'p["B":]') == pytest.approx({"v[B]": b, "v[C]": c})
        assert self.means(arms, 'p["A":"B"]') == pytest.approx({"v[A]": a, "v[B]": b})
        assert list(self.means(arms, 'p[["C", "A"]]').values()) == pytest.approx([c, a])
        fit, d = made_up(formula("x ~ (1|kind:h)", "gaussian"))
        assert self.means(fit, 'mean(`1|kind:h`["b", :])')["v"] == pytest.approx(
            d["1|kind:h"][:, 3:].mean()
        )
        assert list(self.means(fit, "`1|kind:h`[:, 2]")) == ["v[a,2]", "v[b,2]"]

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ('p["A":"D"]', "no entry for 'D'"),
            ('p["C":"A"]', "no level of 'arm'"),
            ('rank(p["A"])', "only a vector"),
            ('argmax(p) == "D"', "no level 'D'"),
        ],
    )
    def test_refusals(self, arms, text, message):
        with pytest.raises(InputError, match=message):
            self.means(arms, text)


class TestVarianceShares:
    def shares(self, text, family, data=DATA):
        fit, d = made_up(formula(text, family), data)
        return {" ".join(each["groupings"]): each for each in ask(fit, "summary")["icc"]}, d

    def test_each_grouping_and_all_together(self):
        found, d = self.shares("u | weights(w) ~ x + (x|g) + (1|h)", "gaussian")
        x, square = (np.average(DATA["x"] ** k, weights=DATA["w"]) for k in (1, 2))
        a, b, h = d["1|g_sigma"], d["x|g_sigma"], d["1|h_sigma"] ** 2
        g = a**2 + square * b**2 + 2 * x * a * b * d["g_corr"][:, 0, 1]
        for name, part in {"g": g, "h": h, "g h": g + h}.items():
            assert_draws(found[name], part / (g + h + d["sigma"] ** 2), 1e-9)

    @pytest.mark.parametrize(
        ("left", "family", "residual"),
        [
            ("y", "bernoulli", lambda _: np.pi**2 / 3),
            ("y", 'bernoulli(link="probit")', lambda _: 1),
            ("y | trials(w)", 'binomial(link="cloglog")', lambda _: np.pi**2 / 6),
            ("z", "cumulative", lambda _: np.pi**2 / 3),
            ("z", "poisson", lambda _: np.log1p(1 / DATA["z"].mean())),
            ("z", "negbinomial", lambda d: np.log1p(1 / DATA["z"].mean() + 1 / d["shape"])),
            ("w", "lognormal", lambda d: d["sigma"] ** 2),
            ("u", "student", lambda d: d["sigma"] ** 2 * d["nu"] / (d["nu"] - 2)),
            ("u | se(w)", "gaussian", lambda _: np.mean(DATA["w"] ** 2)),
        ],
    )
    def test_each_family_s_residual(self, left, family, residual):
        found, d = self.shares(f"{left} ~ x + (1|g)", family)
        assert_draws(found["g"], 1 / (1 + residual(d) / d["1|g_sigma"] ** 2), 1e-3)

    def test_none_is_made_up(self):
        assert self.shares("z ~ (1|g)", "categorical")[0] == {}
        assert self.shares("z ~ (1|g)", "zero_inflated_poisson")[0] == {}
        assert self.shares('y ~ (1|gr(g, dist="student"))', "bernoulli")[0] == {}


def test_a_correlation_matrix_lists_each_pair_once():
    fit, _ = made_up(formula("z ~ (x + y|g)", "gaussian"))
    wanted = ["g_corr[1,x]", "g_corr[1,y]", "g_corr[x,y]"]
    assert [name for name in ask(fit, "summary")["parameters"] if "corr" in name] == wanted
    assert list(ask(fit, "summary", vars=["g_corr"])["parameters"]) == wanted
    assert list(ask(fit, "summary", vars=["g_corr[x,1]"])["parameters"]) == ["g_corr[x,1]"]


def test_a_repeated_value_is_no_rival_of_itself():
    slopes = np.tile([1.0, 1, 1, -1], 100)
    fit = fit_from(LINE, line_data(), {"a": 0 * slopes, "b": slopes})
    found = ask(fit, "effects", variable="x", values=[2, 0, 2.0, 2])["predictions"]
    assert [each["p_best"] for each in found] == [0.75, 0.25, 0.75, 0.75]
