"""Plots and the report, from a real service."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.asking import LINE, line_data
from tests.support.servers import assert_problem

PROMISED = (
    "trace rank posterior pair autocorr forest shrinkage energy prior_posterior ppc loo_pit "
    "residuals regression pareto_k density smooths survival forecast components"
)


@pytest.fixture(scope="module")
def line(api):
    flat = ["y ~ Normal(a, 2)", "a ~ Normal(0, 10)"]
    api.fit(flat, line_data(100), fields={"name": "<flat> $1 & $2"})
    address = api.fit(LINE, line_data(100), fields={"name": "sloped"})
    api.get(f"{address}/plots/forest?wait=300")  # The worker may still be loading its libraries.
    return address


def test_the_kinds_are_listed(api, line):
    assert api.get(f"{line}/plots").json()["plots"].keys() == set(PROMISED.split())


def test_plots_asked_for_at_once_are_those_asked_for_in_turn(api, line):
    kinds = ["posterior", "loo_pit", "autocorr", "regression"]
    twin = api.fit(LINE, line_data(100))
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda kind: api.get(f"{line}/plots/{kind}"), kinds * 2))
    assert {reply.headers["content-type"] for reply in replies} == {"image/png"}
    in_turn = [api.get(f"{twin}/plots/{kind}").content for kind in kinds]
    assert [reply.content for reply in replies] == in_turn * 2


def test_an_overlay_and_a_comparison_name_their_jobs(api, line):
    other, escaped = "@<flat> $1 & $2", "&lt;flat&gt; $1 &amp; $2"
    for kind in ("posterior", "regression"):
        reply = api.get(f"{line}/plots/{kind}", params={"overlay": other, "format": "svg"})
        assert reply.headers["content-type"] == "image/svg+xml"
        assert escaped in reply.text and ">sloped" in reply.text
    reply = api.post("/compare/plot", json={"jobs": [other, "@sloped"], "format": "svg"})
    assert escaped in reply.text and "sloped predicts best" in reply.text


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("tracee", 404, "Did you mean 'trace'"),
        ("trace?x=x", 422, "takes no 'x'"),
        ("pair?style=hist", 422, "scatter, kde"),
        ("trace?format=pdf", 422, "svg"),
        ("trace?kind=comparison", 422, "kind"),
        ("forest?overlay=nothing", 404, "no job 'nothing'"),
        ("forest?overlay=@sloped", 422, "same job"),
        ("energy", 422, "Only NUTS"),
    ],
)
def test_a_bad_request_is_told_why(api, line, address, status, words):
    assert_problem(api.get(f"{line}/plots/{address}"), status, words)


def test_the_api_process_serves_a_report_without_loading_what_draws_it(api, line):
    reply = api.get(f"{line}/report")
    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    assert "<h1>sloped</h1>" in reply.text
    loaded = " ".join(region.path for region in api.http_process().memory_maps())
    assert "matplotlib" not in loaded and "llvmlite" not in loaded
