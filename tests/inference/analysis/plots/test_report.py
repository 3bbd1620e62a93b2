import base64
import json
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

from bayesd.schemas.results import Caution
from tests.support.asking import document, fit_from, line_data
from tests.support.fitting import fit_of

MARKUP = "<script>x</script><img src=y>"


class Page(HTMLParser):
    def __init__(self, fit, **options):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(document(fit, "report", **options).decode())
        self.text = " ".join(text for _, text in self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if text.strip():
            self.texts.append((self.tags[-1][0], text.strip()))

    def within(self, tag):
        return [text for own, text in self.texts if own == tag]


def test_the_report_is_whole_in_itself_keeps_names_as_text_and_repeats_the_fit():
    line = line_data()
    data = {MARKUP: line["x"], "y": [None, *line["y"][1:].tolist()]}
    formula = {"formula": f"y ~ `{MARKUP}`"}
    fit = fit_of(formula, data, fields={"missing": "drop"}, draws=250)
    page = Page(fit, name=MARKUP, job="abc")

    assert page.within("h1") == [MARKUP]
    assert page.within("pre")[0] == formula["formula"]
    sections = ["Can it be trusted?", "Estimates", "The model and its priors", "Checks"]
    assert page.within("h2") == [*sections, "To repeat it"]
    assert not {"script", "link", "iframe", "a"} & {tag for tag, _ in page.tags}
    pictures = [attributes for tag, attributes in page.tags if tag == "img"]
    assert len(pictures) >= 6
    for picture in pictures:
        content = picture["src"].removeprefix("data:image/svg+xml;base64,")
        assert ElementTree.fromstring(base64.b64decode(content)).tag.endswith("svg")
        assert picture["alt"]

    draws = fit.posterior.pooled[0]
    assert abs(float(page.within("td")[0]) - draws.mean()) < 0.06 * draws.std()
    body = json.loads(page.within("pre")[-1])
    again = fit_of(body.pop("model"), data, **body.pop("sampling"), fields=body)
    assert np.array_equal(again.posterior.matrix, fit.posterior.matrix)


def test_the_report_says_which_outcome_the_estimates_are_of():
    model = ["y ~ Bernoulli(p)", "p ~ Beta(1, 1)"]
    fit = fit_from(model, {"y": ["left", "stayed", "left"]}, {"p": np.linspace(0.1, 0.8, 40)})
    assert "The probability is that of y = stayed." in Page(fit).text


def test_a_failed_fit_leads_with_that_and_with_what_to_do():
    fit = fit_from(["x ~ Normal(0, 1)"], {}, {"x": [0.5]}, chains=1)
    caution = Caution(code="r_hat", message=f"Stuck: {MARKUP}", remedy="Run longer.")
    verdict = fit.verdict.model_copy(update={"converged": False, "warnings": [caution]})
    text = Page(replace(fit, verdict=verdict)).text
    order = ["has not converged", caution.message, caution.remedy, "Estimates"]
    assert sorted(order, key=text.index) == order


def test_a_model_that_misses_its_data_is_not_called_trustworthy():
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(0.5, 10, 200))
    rate = rng.gamma(1 + y.sum(), 1 / 201, 400)
    page = Page(fit_from(["y ~ Poisson(rate)", "rate ~ Exponential(1)"], {"y": y}, {"rate": rate}))
    assert "with cautions" in page.text
    assert "differ from the observed y in: sd" in page.text
