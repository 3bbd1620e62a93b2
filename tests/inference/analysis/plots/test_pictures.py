"""Every kind of plot, on small, large and awkward fits."""

import io
from dataclasses import replace
from functools import cache
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.image import imread

from bayesd.inference.analysis.plots.canvas import drawing
from bayesd.inference.analysis.plots.catalogue import KINDS, sheet_of
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.errors import InputError
from bayesd.schemas.plots import PlotRequest
from tests.support.asking import document, fit_from, line_fit

RESPONSE, EFFECT, LABEL = "$y^{$", "<b>&u", "_]]><script>$\\x$\x01日"
OF_ANY_FIT = [
    kind for kind in KINDS if kind not in ("density", "smooths", "forecast", "components")
]


@cache
def grouped(rows, groups):
    """With names that would be mathematics or markup if they were not kept as text."""
    rng = np.random.default_rng(0)
    codes, x, effects = np.arange(rows) % groups, rng.normal(size=rows), rng.normal(size=groups)
    data = {
        "g": [f"{LABEL}{code:03}" for code in codes],
        "x": x,
        RESPONSE: effects[codes] + x + rng.normal(size=rows),
    }
    model = [
        f"`{RESPONSE}` ~ Normal(`{EFFECT}`[g] + b * x, 1)",
        f"`{EFFECT}`[g] ~ Normal(0, tau)",
        "b ~ Normal(0, 5)",
        "tau ~ HalfCauchy(1)",
    ]
    draws = {
        EFFECT: rng.normal(effects, 0.1, (200, groups)),
        "b": rng.normal(1, 0.1, 200),
        "tau": rng.gamma(9, 0.1, 200),
    }
    stats = {"energy": rng.normal(size=(2, 100)), "diverging": rng.random((2, 100)) < 0.05}
    return fit_from(model, data, draws, stats=stats, chains=2)


def texts_of(fit, kind, **options):
    root = ElementTree.fromstring(document(fit, "plots", kind=kind, format="svg", **options))
    assert not root.findall(".//{*}script")
    return [text.text for text in root.findall(".//{*}text")]


@pytest.mark.parametrize("kind", OF_ANY_FIT)
def test_names_stay_text(kind):
    options = {"x": "g"} if kind == "regression" else {}
    words = " ".join(texts_of(grouped(40, 2), kind, **options))
    if "response" in KINDS[kind].options and kind != "pareto_k":
        assert RESPONSE in words
    elif "vars" in KINDS[kind].options:
        assert f"{EFFECT}[_]]><" in words
    else:
        assert "Energy" in words or "Pareto" in words


def boxes_of(sheet):
    """Of every piece of text that is drawn."""
    sheet.encode("png")
    found = [*sheet.figure.texts, *(t for legend in sheet.figure.legends for t in legend.texts)]
    for panel in (panel for panel in sheet.panels if panel.axison):
        found += [panel._left_title, *panel.texts]
        for axis in (panel.xaxis, panel.yaxis):
            found += [axis.label, *(tick.label1 for tick in axis._update_ticks())]
    shown = [text for text in found if text.get_visible() and text.get_text()]
    return [(text.get_text(), text.get_window_extent()) for text in shown]


@pytest.mark.parametrize("kind", [kind for kind in OF_ANY_FIT if kind != "pareto_k"])
def test_with_400_parameters_and_100_000_rows_no_text_collides_or_is_cut_off(kind):
    with drawing():
        sheet = sheet_of(PlotContext(FitView(grouped(100_000, 400)), PlotRequest(kind=kind)))
        boxes, page = boxes_of(sheet), sheet.figure.bbox.frozen()
    assert page.height < 1500
    assert [t for t, box in boxes if not (page.contains(*box.p0) and page.contains(*box.p1))] == []
    pairs = combinations(boxes, 2)
    assert [(a, b) for (a, one), (b, other) in pairs if one.padded(-1).overlaps(other)] == []


def test_an_svg_does_not_grow_with_the_rows():
    assert len(document(grouped(100_000, 400), "plots", kind="residuals", format="svg")) < 500_000


def test_the_default_is_a_png_with_ink_on_it():
    pixels = imread(io.BytesIO(document(line_fit(), "plots", kind="density")), "png")
    assert pixels.shape[1] == 1080
    assert 0.01 < (pixels[..., :3].min(axis=2) < 0.9).mean() < 0.5


def test_a_character_is_set_in_a_font_that_has_it_or_the_plot_says_so():
    def texts(name):
        fit = fit_from([f"`{name}` ~ Normal(0, 1)"], {}, {name: np.linspace(-1, 1, 100)})
        with drawing():
            sheet = sheet_of(PlotContext(FitView(fit), PlotRequest(kind="forest")))
            sheet.encode("png")
            return sheet.panels[0].get_yticklabels()[0], sheet.figure.texts[-1].get_text()

    label, footnote = texts("の")  # DejaVu Sans lacks it; STIX, which matplotlib brings, has it.
    fonts = [
        get_font(findfont(FontProperties(family=[family]))) for family in label.get_fontfamily()
    ]
    assert any(font.get_char_index(ord("の")) for font in fonts)
    assert "no font" not in footnote
    assert "no font" in texts("\U00012f90\U00018b00\U0001b170")[1]


def test_a_heap_of_zeros_does_not_flatten_the_other_bars():
    rng = np.random.default_rng(0)
    y = rng.lognormal(size=2000) * (rng.random(2000) < 0.1)
    model = ["y ~ HurdleLogNormal(0.1, m, 1)", "m ~ Normal(0, 1)"]
    words = " ".join(texts_of(fit_from(model, {"y": y}, {"m": np.zeros(100)}), "ppc"))
    assert "The tallest bar is cut off" in words


def test_a_parameter_that_did_not_mix_is_shown_among_hundreds():
    fit = grouped(100_000, 400)
    matrix = fit.posterior.matrix.copy()
    matrix[123, 0] += 5
    stuck = replace(fit, posterior=replace(fit.posterior, matrix=matrix))
    places, [note] = PlotContext(FitView(stuck), PlotRequest(kind="trace")).leading(3)
    assert [fit.posterior.names[place] for place in places[:2]] == ["b", "tau"]
    assert places[2] == 123
    assert "3 of 402" in note


def test_a_fit_that_failed_its_checks_says_so():
    fit = line_fit()
    failed = replace(fit, verdict=fit.verdict.model_copy(update={"converged": False}))
    assert any("NOT CONVERGED" in text for text in texts_of(failed, "forest"))
    assert not any("CONVERGED" in text for text in texts_of(fit, "forest"))


@pytest.mark.parametrize(
    "kind", ["trace", "posterior", "forest", "pair", "prior_posterior", "rank"]
)
def test_constant_whole_and_undefined_values_are_drawn(kind):
    model = ["a ~ Flat()", "c = 3 + 0 * a", "up = a > 0", "root = sqrt(a)", "vast = exp(900 * a)"]
    fit = fit_from(model, {}, {"a": np.random.default_rng(0).normal(size=100)}, chains=2)
    names = ["c", "up", "root", "vast"]
    assert set(names) <= set(texts_of(fit, kind, vars=names))


@pytest.mark.parametrize(
    ("family", "response", "words"),
    [
        ("Bernoulli(invlogit(b * x))", ["no", "yes", "yes"], "probability that y is yes"),
        ("Categorical(logit_p=[0, b * x, x])", ["low", "mid", "top"], "mid"),
        ("Binomial(n, invlogit(b * x))", [0, 3, 5], "y, as a share of trials"),
        ("LogNormal(b * x, 1)", [0.01, 1, 1000], "100"),
    ],
)
def test_the_regression_plot_suits_the_response(family, response, words):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=45), "n": rng.integers(5, 9, 45), "y": response * 15}
    fit = fit_from([f"y ~ {family}", "b ~ Normal(0, 1)"], data, {"b": rng.normal(size=100)})
    assert words in texts_of(fit, "regression")
    assert "observed" in texts_of(fit, "ppc")


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("energy", {}, "Only NUTS"),
        ("shrinkage", {}, "no group effect"),
        ("pair", {"vars": ["a"]}, "two parameters"),
        ("density", {"vars": ["a"]}, "name both"),
        ("trace", {"vars": ["bb"]}, "no parameter 'bb'"),
        ("posterior", {"ref": ["b=1"]}, "slope:1.5"),
        ("posterior", {"ref": ["b:1e999"]}, "slope:1.5"),
        ("posterior", {"ref": ["z:1"]}, "no parameter 'z'"),
        ("regression", {"x": "y"}, "does not depend on 'y'"),
        ("residuals", {"x": "z"}, "no column 'z'"),
        ("ppc", {"response": "z"}, "does not observe 'z'"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_the_cause(kind, options, words):
    with pytest.raises(InputError, match=words):
        document(line_fit(), "plots", kind=kind, **options)
