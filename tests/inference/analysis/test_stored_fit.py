import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from bayesd.inference.fit import Fit, netcdf_names
from bayesd.schemas.errors import ConflictError
from bayesd.store import netcdf
from tests.support.asking import ask, downloaded, fit_from, line_data, line_fit

ODD_MODEL = [
    "`km/h` ~ Normal(`a/b` + β * draw + u[chain] + lambda * km_h, 1)",
    "u[chain] ~ Normal(0, `a_b`)",
    "`a/b` ~ Normal(0, 1)",
    "a_b ~ HalfNormal(1)",
    "β ~ Normal(0, 1)",
    "lambda ~ Normal(0, 1)",
    "param km_h ~ Normal(0, 1)",
    "`.` = β",
    "u_dim_0 = [β, lambda]",
]
LABELS = ["007", "7", "a,b", "é]", "NA"]
ODD_DATA = {"km/h": [1, 2, 3, 4, 5], "draw": [0, 1, 0, 1, 2], "chain": LABELS}


def stored(fit, folder):
    netcdf.write(fit.to_archive(), folder / "fit.nc")
    return folder / "fit.nc"


@pytest.fixture(scope="module")
def odd():
    rng = np.random.default_rng(0)
    draws = {name: rng.random(200) for name in ("a/b", "a_b", "β", "lambda", "km_h")}
    return fit_from(ODD_MODEL, ODD_DATA, draws | {"u": rng.normal(size=(200, 5))})


@pytest.mark.parametrize("route", ["summary", "draws", "diagnostics", "loo", "ppc"])
def test_odd_names_and_labels_survive_storage(odd, tmp_path, route):
    reopened = Fit.from_archive(netcdf.read(stored(odd, tmp_path)))
    assert ask(reopened, route) == ask(odd, route)


def test_odd_names_can_be_asked_for(odd):
    for name in ("a/b", "β", ".", *(f"u[{label}]" for label in LABELS)):
        assert list(ask(odd, "summary", vars=[name])["parameters"]) == [name]
    assert list(ask(odd, "summary", vars=["u[a,b], β"])["parameters"]) == ["u[a,b]", "β"]
    assert list(ask(odd, "ppc")["observed"]) == ["km/h"]


def test_xarray_opens_the_stored_file_and_the_download(odd, tmp_path):
    with xr.open_datatree(stored(odd, tmp_path)) as tree:
        assert tree.posterior["u"].dims == ("chain_", "chain", "draw")
        assert tree.posterior["chain_"].values.tolist() == LABELS
        assert tree.posterior["β"].values.ravel().tolist() == odd.posterior.values["β"].tolist()
    tree = downloaded(odd, tmp_path)
    assert tree.posterior["u"].dims == ("chain", "draw", "chain_")
    assert tree.observed_data["km_h"].values.tolist() == ODD_DATA["km/h"]
    assert tree.constant_data["chain_"].values.tolist() == LABELS


def test_a_column_may_be_named_like_the_axis_of_another(tmp_path):
    model = ["y ~ Normal(a * x + x_dim_0, 1)", "y_dim_0 ~ Normal(a, 1)", "a ~ Normal(0, 1)"]
    data = {"y": [1, 2], "x": [3, 4], "x_dim_0": [5, 6], "y_dim_0": [7, 8]}
    tree = downloaded(fit_from(model, data, {"a": np.arange(8)}), tmp_path)
    assert tree.constant_data["x_dim_0"].values.tolist() == [5, 6]
    assert tree.observed_data["y_dim_0"].values.tolist() == [7, 8]


@given(st.lists(st.text("ab/_ .β\n", min_size=1, max_size=3) | st.just("chain"), unique=True))
def test_names_in_the_file_are_distinct_and_legal(names):
    safe = netcdf_names(names)
    assert len({*safe, "chain", "draw"}) == len(names) + 2
    assert not any("/" in name or name[0] in " ." or name[-1].isspace() for name in safe)


def test_nothing_is_stored_by_row_and_draw(tmp_path):
    model = ["y ~ Normal(mu, 2)", "mu = a + b * x", "a ~ Normal(0, 10)", "b ~ Normal(0, 10)"]
    fit = line_fit(line_data(20_000), model)
    numbers = 2 * 20_000 + 2 * 4000
    assert stored(fit, tmp_path).stat().st_size < 8 * numbers + 100_000
    assert "log_likelihood" not in downloaded(fit, tmp_path).children


def test_a_download_names_the_libraries_that_made_the_fit(tmp_path):
    archive = line_fit().to_archive()
    archive.attributes["libraries"] = '{"numpy": "1.0"}'
    assert downloaded(Fit.from_archive(archive), tmp_path).attrs["libraries"] == '{"numpy": "1.0"}'


def test_a_file_from_a_later_release_is_refused():
    archive = line_fit().to_archive()
    archive.attributes["bayesd_format"] = "99"
    with pytest.raises(ConflictError, match="newer release"):
        Fit.from_archive(archive)
