"""Replies as text for a terminal. A table is never cut to fit, as that would hide digits."""

import math
import re
import shlex
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import click

from bayesd.cli.outcomes import printable

type Reply = dict[str, Any]

_SPREAD = ("mean", "sd", "lower", "upper")
_MOST_ENTRIES, _MOST_PARTS = 30, 10


def figure(value: float | None, spread: float | None = None) -> str:
    """To three digits of its own uncertainty, and so as precisely as it is known."""
    if value is None:
        return "-"
    scale = spread or abs(value) or 1
    decimals = 2 - math.floor(math.log10(scale))
    if decimals <= 7 and abs(value) < 1e12:
        return f"{value:z.{max(decimals, 0)}f}"
    return f"{value:.{min(15, max(2, decimals + math.floor(math.log10(abs(value) or scale))))}e}"


def _fixed(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:z.{decimals}f}"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], words: Sequence[int]) -> None:
    """`words` are the columns that are aligned to the left."""
    columns = zip(header, *rows, strict=True)
    padded = [_padded(cells, left=place in words) for place, cells in enumerate(columns)]
    first, *rest = ("  ".join(line).rstrip() for line in zip(*padded, strict=True))
    click.echo(click.style(first, bold=True))
    if rest:
        click.echo("\n".join(rest))


def _padded(column: Sequence[object], *, left: bool) -> list[str]:
    from rich.cells import cell_len

    cells = [*map(printable, column)]
    lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
    pad, width = str.ljust if left else str.rjust, max(lengths)
    return [pad(cell, width + len(cell) - own) for cell, own in zip(cells, lengths, strict=True)]


def _say(text: str, colour: str | None = None) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, 100)
    lines = textwrap.wrap(printable(text), width, subsequent_indent="  ", break_long_words=False)
    click.secho("\n".join(lines), fg=colour)


def _cautions(reply: Reply) -> None:
    for warning in reply.get("warnings", ()):
        _say(f"Warning ({warning['code']}): {warning['message']} {warning['remedy']}", "yellow")
    if reply.get("converged") is False:
        _say("NOT CONVERGED: the draws failed their checks. Do not rely on these numbers.", "red")


def _level(reply: Reply) -> str:
    return f"{100 * reply['interval']['prob']:g}%"


def _band(band: Reply, keys: Sequence[str]) -> list[str]:
    if isinstance(band["mean"], list):
        return ["(a vector: see --json)", *[""] * (len(keys) - 1)]
    if band["mean"] is None and band["median"] is not None:
        spread = (band["upper"] - band["lower"]) / 4
        shown = {key: figure(band[key], spread) for key in (*keys, "median")}
        return [f"median {shown['median']}" if key == "mean" else shown[key] for key in keys]
    return [figure(band[key], band["sd"]) for key in keys]


def fitted(job: Reply) -> None:
    size, name = job["size"], f" ({job['name']})" if job["name"] else ""
    _say(f"Job {job['id']}{name}: {size['rows']:,} rows, {size['draws']:,} draws, {job['method']}")
    if dropped := len(job["dropped_rows"]):
        _say(f"Rows left out for missing values or a count of zero: {dropped:,}", "yellow")
    for response, reading in job["responses"].items():
        if reading["success"]:
            _say(f"The probability is that of {response} = {reading['success']}.")
        elif reading["reference"]:
            _say(f"The reference is {response} = {reading['reference']}.")
        elif reading["censored"]:
            _say(f"Rows in which {response} is censored: {reading['censored']:,}")
    click.echo()


def _estimates(title: str, estimates: Iterable[tuple[str, Reply]], level: str) -> None:
    rows = (
        [name, *_band(each, _SPREAD), _fixed(each["ess_bulk"], 0), _fixed(each["r_hat"], 3)]
        for name, each in estimates
    )
    _table((title, "mean", "sd", f"{level} from", "to", "ESS", "R-hat"), rows, [0])


def summary(reply: Reply, *, whole: bool = False) -> None:
    if reply.get("parts"):
        _parts(reply, whole)
    else:
        _parameters(reply, _level(reply), whole)
        _variance_shares(reply)
    click.echo()
    _cautions(reply)
    if reply["converged"]:
        _say("Converged: the draws passed every check.", "green")


def _variance_shares(reply: Reply) -> None:
    rows = [
        [" + ".join(each["groupings"]), each["response"], each["scale"], *_band(each, _SPREAD)]
        for each in reply["icc"]
    ]
    if rows:
        click.echo()
        titles = (
            "share of variance (ICC)",
            "in",
            "scale",
            "mean",
            "sd",
            f"{_level(reply)} from",
            "to",
        )
        _table(titles, rows, [0, 1, 2])


def _parts(reply: Reply, whole: bool) -> None:
    """Those in trouble come first, since only a few are shown."""
    ordered = sorted(
        reply["parts"].items(), key=lambda pair: (pair[1]["converged"], not pair[1]["warnings"])
    )
    for label, part in ordered if whole else ordered[:_MOST_PARTS]:
        _say(f"Part {label}")
        if error := part.get("error"):
            _say(f"Failed: {error['detail'] if isinstance(error, dict) else error}", "red")
        else:
            _parameters(part, _level(reply), whole)
            _cautions(part)
        click.echo()
    if not whole and (rest := len(ordered) - _MOST_PARTS) > 0:
        _say(f"{rest:,} more parts: `bayesd summary JOB` takes --part LABEL, or -o FILE for all.")
    passed = sum(bool(part["converged"]) for _, part in ordered)
    _say(f"Parts that converged: {passed:,} of {len(ordered):,}")


def _parameters(reply: Reply, level: str, whole: bool) -> None:
    """Unless it is to be whole, a long vector is cut short, so as not to bury the rest."""
    vectors: dict[str, list[tuple[str, Reply]]] = {}
    for name, each in reply["parameters"].items():
        vectors.setdefault(name.partition("[")[0], []).append((name, each))
    long = [name for name, own in vectors.items() if len(own) > _MOST_ENTRIES and not whole]
    shown = [entry for name, own in vectors.items() if name not in long for entry in own]
    shown += [entry for name in long for entry in vectors[name][:5]]
    _estimates("parameter", shown, level)
    for name in long:
        option = shlex.quote(f"--vars={name}")
        _say(
            f"{len(vectors[name]) - 5:,} more of {name}: `bayesd summary JOB {option}` lists them."
        )


def answers(reply: Reply) -> None:
    _estimates("expression", reply["results"].items(), _level(reply))
    _cautions(reply)


def effects(reply: Reply) -> None:
    def value(cell: object) -> object:
        return f"{cell:g}" if isinstance(cell, float) else cell

    def row(each: Reply, words: str) -> list[str]:
        of = (
            each["response"]
            if each["category"] is None
            else f"P({each['response']} = {each['category']})"
        )
        where = ", ".join([words, *(f"{name} = {label}" for name, label in each["by"].items())])
        return [of, where, *_band(each, _SPREAD)]

    header, column = ("mean", "sd", f"{_level(reply)} from", "to"), reply["variable"]
    if averages := [
        [
            *row(each, f"{value(each['value'])}"),
            _fixed(each["p_best"], 3),
            figure(each["expected_loss"]),
        ]
        for each in reply["predictions"]
    ]:
        titles = f"P({reply['best']})", "expected loss"
        _table(("average of", f"at {column}", *header, *titles), averages, [0, 1])
    contrasts = [(e, f"{value(e['reference'])} to {value(e['value'])}") for e in reply["contrasts"]]
    slopes = [(each, "one unit more") for each in reply["average_slopes"]]
    # A slope is a difference on any scale, so it shares a table only with other differences.
    tables = {"change in": contrasts + slopes}
    if reply["scale"] != "difference":
        tables = {f"{reply['scale'].replace('_', ' ')} of": contrasts, "change in": slopes}
    for title, changes in tables.items():
        chances = {"P(rise)": "p_positive"}
        if any(each["p_rope"] is not None for each, _ in changes):
            chances["P(in rope)"] = "p_rope"
        if changes:
            click.echo()
            rows = (
                [*row(each, words), *(_fixed(each[key], 3) for key in chances.values())]
                for each, words in changes
            )
            _table((title, f"as {column} goes", *header, *chances), rows, [0, 1])
    _groups(reply)
    _cautions(reply)


def _groups(reply: Reply) -> None:
    for grouping, choice in reply["groupings"].items():
        if choice != "fitted":
            _say(f"These are for {choice} levels of {grouping}.")


def backtest(reply: Reply) -> None:
    def row(step: object, own: Reply) -> list[object]:
        errors = figure(own["crps"]), figure(own["mae"])
        return [step, _fixed(own["elpd"], 1), *errors, _fixed(own["coverage"], 2)]

    rows = [row(each["horizon"], each) for each in reply["by_horizon"]]
    _table(("steps ahead", "elpd", "CRPS", "MAE", "coverage"), [*rows, row("all", reply)], [])
    click.echo()
    origins = ", ".join(map(str, reply["origins"]))
    _say(f"From the origins {origins}. The elpd has a standard error of {_fixed(reply['se'], 1)}.")
    _cautions(reply)


def jobs(reply: Reply) -> None:
    def row(job: Reply) -> list[str]:
        created = datetime.fromisoformat(job["created_at"]).astimezone()
        status = "not converged" if job["converged"] is False else job["status"]
        return [job["id"], f"{created:%Y-%m-%d %H:%M}", status, job["name"] or ""]

    _table(("id", "created", "status", "name"), map(row, reply["jobs"]), range(4))
    reasons = Counter(job["waiting"]["message"] for job in reply["jobs"] if job.get("waiting"))
    for message, count in reasons.items():
        _say(f"{count:,} queued: {message}")
    if reply["next"]:
        _say("There are more: raise --limit.")


def _forecasts(rows: list[Reply], places: Iterable[Sequence[object]]) -> Iterator[list[object]]:
    for place, row in zip(places, rows, strict=True):
        flags = ", ".join(row["flags"])
        if shares := row.get("probabilities"):
            chances = (_fixed(band["mean"], 3) for band in shares.values())
            yield [*place, *chances, row.get("label", ""), flags]
        else:
            mean = _band(row["expected"], ("mean", "lower", "upper"))
            yield [*place, *mean, *_band(row["predictive"], ("lower", "upper")), flags]


def predictions(reply: Reply) -> None:
    level = _level(reply)
    for response, rows in reply["predictions"].items():
        if shares := rows[0].get("probabilities"):
            names = [*(f"P({label})" for label in shares), f"likeliest {response}"]
        else:
            names = [f"mean {response}", f"{level} from", "to", f"new value, {level} from", "to"]
        places = reply.get("rows") or {"row": range(len(rows))}
        lines = _forecasts(rows, zip(*places.values(), strict=True))
        _table((*places, *names, "flags"), lines, [len(places) + len(names)])
        click.echo()
    for response, score in reply["elpd"].items():
        _say(
            f"Held-out elpd of {response}: {_fixed(score['elpd'], 1)} (se {_fixed(score['se'], 1)})"
        )
    _groups(reply)
    _cautions(reply)


def comparison(reply: Reply) -> None:
    rows = (
        [
            model["job"],
            model["name"] or "",
            *(_fixed(model[key], 1) for key in ("elpd", "elpd_diff", "dse")),
            _fixed(model["weight"], 2),
        ]
        for model in reply["models"]
    )
    score = "log evidence" if reply["criterion"] == "evidence" else f"elpd ({reply['criterion']})"
    _table(("job", "name", score, "difference", "its se", "weight"), rows, [0, 1])
    click.echo()
    names = [model["name"] for model in reply["models"]]
    titles = {
        model["job"]: f"@{model['name']}"
        for model in reply["models"]
        if model["name"] and names.count(model["name"]) == 1
    }
    verdict = f"Verdict: {reply['verdict']}. {reply['reason']}"
    _say(re.sub(r"\w+", lambda word: titles.get(word[0], word[0]), verdict))
    _cautions(reply)
