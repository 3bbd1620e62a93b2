"""What a fit is asked, against the service's own replies."""

import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayesd
from bayesd.client import frames
from bayesd.client.fit import POSTED
from bayesd.client.models import MODEL_FIELDS, SAMPLING_FIELDS
from bayesd.schemas.fit import FitRequest, ModelSource, Sampling

ENDLESS = {"model": ["x ~ Normal(0, 1)"], "method": "metropolis", "tune": 10**7, "wait": False}


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(size=90), "arm": np.tile([*"AB"], 45)})
    frame["shop"] = np.repeat([*"abcdef"], 15)
    frame["y"] = 10 + 2 * frame.x + (frame.arm == "B") + rng.normal(0, 0.5, 90)
    return frame


@pytest.fixture(scope="module")
def fit(client, shops):
    return client.fit("y ~ x + arm", shops, name="a/<b>.", seed=1)


def test_the_options_go_where_the_service_has_them(api):
    assert {*SAMPLING_FIELDS} == {*Sampling.model_fields}
    assert {*MODEL_FIELDS, "formula", "statements"} == {*ModelSource.model_fields}
    assert not {*SAMPLING_FIELDS, *MODEL_FIELDS} & {*FitRequest.model_fields}
    paths = api.get("/openapi.json").json()["paths"]
    for path, operations in paths.items():
        if "results" in next(iter(operations.values()))["tags"]:
            assert ("post" in operations) == (path.rpartition("/")[2] in POSTED), path


def test_the_summary_is_the_services(api, client, fit):
    reply = api.get(f"/jobs/{fit.id}/summary?prob=0.8").json()
    summary = client.job("@a/<b>.").summary(prob=0.8)
    assert list(summary.index) == list(reply["parameters"]) and summary.index.name == "parameter"
    assert summary.loc["x", "lower"] == reply["parameters"]["x"]["lower"]
    assert summary.loc["x", "q0.25"] == reply["parameters"]["x"]["quantiles"]["0.25"]
    assert set(summary.dtypes) == {np.dtype(float)}
    assert (fit.converged, fit.warnings, summary.attrs["converged"]) == (True, [], True)


def test_draws_and_arviz_agree_with_it(fit):
    draws, tree = fit.draws(vars=["x"]), fit.to_arviz()
    assert draws.x.mean() == pytest.approx(fit.summary()["mean"]["x"])
    np.testing.assert_array_equal(draws.x.unstack(), tree.posterior["x"])
    assert az.loo(tree).elpd == pytest.approx(fit.loo().elpd)


def test_a_result_can_be_a_file_and_a_fit_can_move(client, fit, shops, tmp_path):
    fit.download("predict", shops, format="parquet").save(path := tmp_path / "rows.parquet")
    saved, predicted = pd.read_parquet(path), fit.predict(shops)
    pd.testing.assert_frame_equal(saved[predicted.columns], predicted)
    pd.testing.assert_frame_equal(
        fit.draws(thin=10), fit.draws().iloc[::10], check_index_type=False
    )
    moved = client.import_fit(fit.export(), name="moved")
    assert moved.id == client.job("@moved").id != fit.id
    pd.testing.assert_frame_equal(moved.draws(), fit.draws())


def test_effects_lead_to_a_decision(fit):
    effects = fit.effects("arm", by="shop", rope=(-0.1, 0.1), best="lowest")
    assert list(effects.loc["contrasts"].shop) == [*"abcdef"]
    np.testing.assert_allclose(effects.loc["contrasts"]["mean"], fit.summary()["mean"]["arm[B]"])
    assert effects.loc["contrasts"].p_rope.max() == 0
    assert effects.loc["predictions"].groupby("value").p_best.mean().to_dict() == {"A": 1, "B": 0}
    ratio = fit.effects("x", np.array([0, 1]), scale="ratio", grid="balanced").loc["contrasts"]
    assert ratio["mean"].item() == pytest.approx(12.5 / 10.5, abs=0.02)


def test_totals_come_by_group_and_several_responses_side_by_side(client, fit, shops):
    totals = fit.predict(shops, aggregate={"by": "arm", "stat": "sum"})
    by_row = fit.predict(shops).expected_mean.groupby(shops.arm).sum()
    pd.testing.assert_series_equal(totals.expected_mean, by_row)
    both = client.fit(["y ~ arm", "x ~ arm"], shops, seed=1).predict({"arm": ["A", "B"]})
    means = shops.groupby("arm")[["y", "x"]].mean()
    np.testing.assert_allclose(both[["y_expected_mean", "x_expected_mean"]], means, atol=0.1)


def test_survival_is_by_row_and_time(client, shops):
    fit = client.fit("y ~ arm", shops, family="lognormal", seed=1)
    with pytest.warns(bayesd.ResultWarning, match="extrapolation"):
        curves = fit.survival(pd.DataFrame({"arm": ["B", "A"]}, ["Ann", "Bo"]), [1, 10.5, 99])
    chances = curves.survival_mean.unstack()
    np.testing.assert_allclose(chances[[1, 99]], [[1, 0], [1, 0]], atol=1e-6)
    assert chances.loc["Ann", 10.5] > chances.loc["Bo", 10.5]


def test_a_comparison_names_its_winner(client, fit, shops):
    flat = client.fit("y ~ 1", shops, wait=False)
    ranking = client.compare(flat, "@a/<b>.")
    assert ranking.clearly_best.to_dict() == {fit.id: True, flat.id: False}
    assert fit.id in ranking.attrs["reason"]


def test_warnings_are_pythons_and_point_at_the_caller(client, fit, shops):
    with pytest.warns(bayesd.ResultWarning, match="extrapolation") as caught:
        assert fit.predict({"x": [0, 99], "arm": "A"})["flags"].tolist() == ["", "extrapolation"]
    with pytest.warns(bayesd.ConvergenceWarning, match="Do not rely") as more:
        few = client.fit("y ~ x", shops, method="metropolis", draws=10, seed=1)
    assert {each.filename for each in (*caught, *more)} == {__file__}
    assert not few.converged and few.warnings[0].remedy
    assert "NOT CONVERGED" in repr(few) and "NOT CONVERGED" in few._repr_html_()
    with pytest.warns(bayesd.ConvergenceWarning):
        few.to_arviz()


def test_a_notebook_shows_the_verdict_and_no_markup_of_the_users(fit):
    page = fit._repr_html_()
    assert ">converged<" in page and "arm[B]" in page
    assert "a/&lt;b&gt;." in page and "<b>" not in page
    assert fit.plot("forest")._repr_png_().startswith(b"\x89PNG")


def test_problems_are_one_tree(client, fit, shops):
    with pytest.raises(bayesd.InvalidRequest, match="no column 'xx'") as caught:
        client.fit("y ~ xx", shops)
    assert caught.value.status == 422 and caught.value.request_id
    with pytest.raises(bayesd.InvalidRequest) as caught:
        client.fit("y ~ x", shops, familly="poisson")
    assert caught.value.errors[0]["loc"] == ["familly"]
    with pytest.raises(bayesd.NotFound):
        client.job("..")
    with pytest.raises(bayesd.Conflict):
        fit.cancel()


def test_a_job_can_be_waited_for_canceled_and_listed(client):
    started = [client.fit(**ENDLESS, name="endless") for _ in range(3)]
    try:
        with pytest.raises(TimeoutError):
            started[0].wait(0.05)
    finally:
        for each in reversed(started):
            each.cancel()
    with pytest.raises(bayesd.JobFailed, match="canceled"):
        started[0].summary()
    listed = client.jobs(name="endless", limit=2)
    assert [each.id for each in listed] == [each.id for each in reversed(started)]
    for each in started:
        each.delete()


def test_importing_loads_nothing_large_and_using_it_nothing_of_the_server(api):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
import bayesd
assert not {{"httpx", "numpy", "pandas", "pyarrow", "pydantic"}} & {{*sys.modules}}
client = bayesd.Client("{api.base_url}")
assert client.fit("y ~ 1", {{"y": [1, 3, 2, 5, 4, 3, 2, 4]}}, seed=1).converged
print(*{{name.split(".")[1] for name in sys.modules if name.startswith("bayesd.")}})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["client"]


@pytest.mark.parametrize("pair", [(False, True), (2**60 + 1, 2**60 + 2)])
def test_a_contrast_names_its_reference_exactly(pair):
    reply = {
        "predictions": [{"value": own, "reference": None, "mean": 0} for own in pair],
        "contrasts": [{"value": pair[1], "reference": pair[0], "mean": 0}],
    }
    assert repr(frames.effects(reply).loc["contrasts"].reference.item()) == repr(pair[0])
