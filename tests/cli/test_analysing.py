import json
import os
import pty
import signal
import socket
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from bayesd.cli.display import figure
from bayesd.cli.main import main
from tests.support.servers import BAYESD, running

HOSTILE = "[red]\x1b[2J\x9b\u202e"


@pytest.fixture
def bayesd(api, tmp_path, monkeypatch):
    """Runs a command in a folder that holds line.csv, in which y is 1 + 2 x."""
    monkeypatch.chdir(tmp_path)
    x = np.linspace(0, 10, 40)
    y = 1 + 2 * x + np.random.default_rng(1).normal(0, 0.5, 40)
    rows = (f"{y[i]:.2f};{x[i]:.2f};{['A', HOSTILE][i % 2]}".replace(".", ",") for i in range(40))
    (tmp_path / "line.csv").write_text("\n".join(["y;x;g", *rows]))

    def run(*arguments, code=0, stdin=None):
        environment = {"BAYESD_URL": str(api.base_url), "BAYESD_API_KEY": None}
        result = CliRunner().invoke(main, arguments, stdin, environment, False, color=True)
        assert result.exit_code == code, result.output
        return result

    return run


def row_of(result, first):
    return next(
        line.split()[1:] for line in result.stdout.splitlines() if line.split()[:1] == [first]
    )


def test_from_a_file_to_a_prediction_a_comparison_and_a_report(bayesd, api, tmp_path):
    fitted = bayesd("fit", "line.csv", "y ~ x", "--name", "cli/line?", "--seed", "1")
    slope = api.get("/jobs/@cli%2Fline%3F/summary").json()["parameters"]["x"]
    assert float(row_of(fitted, "x")[0]) == pytest.approx(slope["mean"], abs=slope["sd"] / 100)
    assert "Converged" in fitted.stdout
    assert json.loads(bayesd("summary", "@cli/line?", "--json").stdout)["parameters"]["x"] == slope
    predicted = bayesd("predict", "@cli/line?", "-", stdin="x\n5\n50\n")
    assert float(row_of(predicted, "0")[0]) == pytest.approx(11, abs=0.3)
    assert row_of(predicted, "1")[-1] == "extrapolation"
    flat = json.loads(bayesd("fit", "line.csv", "y ~ 1", "--json").stdout)["job"]["id"]
    assert "@cli/line? predicts best" in bayesd("compare", flat, "@cli/line?").stdout
    assert row_of(bayesd("jobs"), flat)[-1] == "succeeded"
    bayesd("report", "@cli/line?", "-o", "line.html")
    assert "cli/line?" in (tmp_path / "line.html").read_text()


def test_effects_and_queries_lead_to_a_decision(bayesd, tmp_path):
    job = json.loads(bayesd("fit", "line.csv", "y ~ x + g", "--json").stdout)["job"]["id"]
    shown = bayesd("effects", job, "x", "--", "-1", "4")
    [change] = (line.split() for line in shown.stdout.splitlines() if "-1 to 4" in line)
    assert change[:4] == ["y", "-1", "to", "4"] and "extrapolation" in shown.stdout
    assert float(change[4]) == pytest.approx(5 * 2, abs=0.4)
    assert (
        "\x1b[2J"
        not in bayesd("effects", job, "g").stdout + bayesd("effects", job, "x", "--by", "g").stdout
    )
    asked = bayesd("query", job, "x>1.5", "x>2.5")
    assert [float(row_of(asked, name)[0]) for name in ("x>1.5", "x>2.5")] == [1, 0]
    bayesd("plot", job, "regression", "--with", "x=g", "-o", "by group.svg")
    assert "y against g" in (tmp_path / "by group.svg").read_text()


def test_the_options_of_a_decision_reach_the_service(bayesd):
    job = json.loads(bayesd("fit", "line.csv", "y ~ x", "--json").stdout)["job"]["id"]
    options = ["--contrasts", "sequential", "--scale", "ratio", "--rope", "1.5", "2"]
    shown = bayesd("effects", job, "x", "2", "4", "6", *options, "--best", "lowest").stdout
    rows = [line.split() for line in shown.splitlines() if line.startswith("y ")]
    assert "P(lowest)" in shown and [row[-2] for row in rows[:3]] == ["1.000", "0.000", "0.000"]
    assert [(row[1], row[3], row[-1]) for row in rows[3:5]] == [
        ("2", "4", "1.000"),
        ("4", "6", "0.000"),
    ]
    assert float(rows[3][4]) == pytest.approx(9 / 5, abs=0.06)


def test_a_mixed_model_shows_its_shares_and_whose_predictions_they_are(bayesd):
    effects = np.repeat(np.linspace(-3, 3, 12), 8)
    y = effects + np.random.default_rng(1).normal(0, effects.std(), 96)
    table = pd.DataFrame({"y": y, "shop": effects.round(1)}).to_csv(index=False)
    shown = bayesd("fit", "-", "y ~ (1|shop)", "--name", "shops", "--seed", "1", stdin=table)
    _, _, _, _, lower, upper = row_of(shown, "shop")
    assert float(lower) < 0.5 < float(upper)
    predicted = bayesd("predict", "@shops", "-", "--groups", "typical", stdin="shop\n3\n")
    assert abs(float(row_of(predicted, "0")[0])) < 1 and "typical levels" in predicted.stdout


def test_results_and_fits_are_saved_as_files(bayesd, tmp_path):
    job = json.loads(bayesd("fit", "line.csv", "y ~ x", "--json").stdout)["job"]["id"]
    bayesd("predict", job, "line.csv", "-o", "rows.parquet")
    rows = pd.read_parquet(tmp_path / "rows.parquet")
    np.testing.assert_allclose(rows.expected_mean, 1 + 2 * rows.x, atol=0.3)
    assert ".csv or .parquet" in bayesd("summary", job, "-o", "a.xlsx", code=2).stderr
    moved = bayesd("import", bayesd("export", job).stdout.strip()).stdout.strip()
    before, after = (
        pd.read_csv(bayesd("draws", each, "--vars", "x", "--thin", "10").stdout.strip())
        for each in (job, moved)
    )
    assert moved != job and before.shape == (400, 3) and before.equals(after)


def test_no_upload_is_left_behind_and_none_of_the_users_own_is_removed(bayesd, api, tmp_path):
    api.post("/datasets", content=(tmp_path / "line.csv").read_bytes()).raise_for_status()
    before = api.get("/datasets").json()
    job = bayesd("fit", "line.csv", "y ~ x", "--detach").stdout.strip()
    bayesd("fit", "line.csv", "y ~ absent", code=1)
    bayesd("predict", job, "line.csv")
    assert api.get("/datasets").json() == before


def test_a_long_vector_does_not_bury_the_other_estimates(bayesd):
    statements = ["y ~ Normal(a, 1)", "u ~ Normal(0, 1, shape=40)", "a ~ Normal(0, 100)"]
    shown = bayesd("fit", "line.csv", *statements, "--name", "long vector").stdout
    assert shown.index("\na ") < shown.index("u[0]") and "u[39]" not in shown
    assert "35 more of u" in shown
    assert "u[39]" in bayesd("summary", "@long vector", "--vars", "u").stdout


def test_an_unknown_order_names_the_flag_and_a_label_may_hold_a_comma(bayesd):
    table = "y\n" + 'no\n"yes, a bit"\nyes\n' * 5
    arguments = ("fit", "-", "y ~ 1", "--family", "cumulative", "--detach", "--json")
    assert "--levels" in bayesd(*arguments, stdin=table, code=1).stderr
    job = bayesd(*arguments, "--levels", 'y=no, "yes, a bit", yes', stdin=table).stdout
    assert json.loads(job)["responses"]["y"]["levels"] == ["no", "yes, a bit", "yes"]


def test_statements_come_as_arguments_or_in_a_file(bayesd, tmp_path):
    statements = ["y ~ Normal(mu, 1)", "mu ~ Normal(0, 100)"]
    (tmp_path / "model.txt").write_text("\ufeff# A mean\r\n" + "\r\n\r\n".join(statements))
    for model in (statements, ["; ".join(statements)], ["model.txt"]):
        job = json.loads(bayesd("fit", "line.csv", *model, "--detach", "--json").stdout)
        assert job["statements"] == statements


def test_labels_cannot_steer_the_terminal(bayesd):
    shown = bayesd("fit", "line.csv", "y ~ 0 + x + g", "--seed", "1").output
    refused = (
        bayesd("fit", "line.csv", "y ~ log(g)", code=1).output
        + bayesd("summary", HOSTILE, code=1).output
    )
    assert r"g[[red]\x1b[2J\x9b\u202e]" in shown
    assert not any(raw in shown + refused for raw in ("\x1b[2J", "\x9b", "\u202e"))


def test_exit_codes_tell_the_outcomes_apart(bayesd):
    assert "no column 'xx'" in bayesd("fit", "line.csv", "y ~ xx", code=1).stderr
    assert "MODEL" in bayesd("fit", "line.csv", "absent.txt", code=2).stderr
    assert all(bayesd("report", job, code=1).stderr for job in ("", ".", ".."))
    few = bayesd("fit", "line.csv", "y ~ x", "--method", "metropolis", "--draws", "10", code=3)
    assert "NOT CONVERGED" in few.stdout
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "bayesd serve" in bayesd("jobs", "--url", url, code=4).stderr


def test_series_are_forecast_and_backtested(bayesd, tmp_path):
    months = pd.date_range("2020-01-31", periods=48, freq="ME").strftime("%d.%m.%Y")
    steps = np.random.default_rng(1).normal(1, 0.1, (2, 48))
    levels = (np.cumsum(steps, axis=1) + np.c_[[0, 100]]).ravel()
    table = pd.DataFrame({"month": np.tile(months, 2), "shop": np.repeat([*"AB"], 48), "y": levels})
    table[::-1].to_csv(tmp_path / "shops.csv", index=False)
    timed = ("--time", "month", "--series", "shop", "--name", "cli/shops", "--seed", "1")
    bayesd("fit", "shops.csv", "y ~ lag(y)", *timed)
    shop, mean, *_ = row_of(bayesd("forecast", "@cli/shops", "--horizon", "2"), "2024-02-29")
    assert (shop, float(mean)) == ("A", pytest.approx(levels[47] + 2, abs=0.2))
    later = bayesd("forecast", "@cli/shops", "-", stdin="month,shop\n31.03.2024,B\n")
    assert float(row_of(later, "0")[0]) == pytest.approx(levels[-1] + 3, abs=0.3)
    asked = ("backtest", "@cli/shops", "--horizon", "2", "-k", "3")
    tested, reply = bayesd(*asked), json.loads(bayesd(*asked, "--json").stdout)
    assert float(row_of(tested, "all")[1]) == pytest.approx(reply["crps"], rel=0.01)
    assert "2023-06-30, 2023-08-31, 2023-10-31" in " ".join(tested.stdout.split())
    bayesd("forecast", "@cli/shops", "--horizon", "2", "-o", "next.csv")
    assert list(pd.read_csv(tmp_path / "next.csv").shop) == [*"AABB"]


def test_an_ambiguous_file_names_the_flag(bayesd):
    arguments, table = ("fit", "-", "y ~ 1", "--detach"), "y;k\n1.200;1\n1.300;2\n1.250;7"
    assert "--read" in bayesd(*arguments, stdin=table, code=1).stderr
    bayesd(*arguments, "--read", "decimal=comma", stdin=table)


def test_cancel_stops_a_job(bayesd, api):
    bayesd("cancel", job := api.start_walk())
    assert "canceled" in bayesd("summary", job, code=1).stderr


def test_a_long_fit_shows_a_bar_and_ctrl_c_cancels_it(bayesd, api):
    long = ["--method", "metropolis", "--tune", "10000000", "--name", "interrupted"]
    command = [BAYESD, "fit", "line.csv", "y ~ x", *long, "--url", str(api.base_url)]
    terminal, device = pty.openpty()
    # A shell starts its background jobs with Ctrl-C ignored, and the command would inherit that.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    environment = {"TERM": "xterm", "PYTHONUTF8": "1"}
    with running(command, environment, stderr=device, preexec_fn=as_in_a_terminal) as process:
        os.close(device)
        seen = b""
        while b"Job " not in seen:
            seen += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    os.close(terminal)
    assert api.get("/jobs?name=interrupted").json()["jobs"][0]["status"] == "canceled"


def test_help_loads_no_large_library():
    probe = "import sys, bayesd.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"httpx", "numpy", "pydantic", "rich"} & set(loaded)


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (151.23456, 0.0123, "151.2346"),
        (123456.7, 2000, "123457"),
        (1.23456e-9, 2e-11, "1.2346e-09"),
        (-1e-9, 1, "0.00"),
        (3, 0, "3.00"),
        (None, None, "-"),
    ],
)
def test_a_figure_is_as_precise_as_it_is_known(value, spread, text):
    assert figure(value, spread) == text


def test_a_row_of_totals_that_is_left_out_is_told(bayesd, tmp_path):
    (tmp_path / "shops.csv").write_text("shop,sales\nMill,412\nQuay,1377\nDock,958\nTotal,2747\n")
    fitted = bayesd("fit", "shops.csv", "sales ~ 1")
    assert "3 rows" in fitted.stdout and "line 5" in fitted.stderr.lower()
