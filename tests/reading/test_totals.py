"""No total is read as an observation, and no observation is taken for a total."""

import numpy as np
import pytest

from bayesd.schemas.errors import InputError
from tests.reading.files import notes, read, sheet, table_of, text

NAMES = ["region", "shop", "year", "units", "sales"]
RANDOM = np.random.default_rng(0)
GROUPS = {
    region: [
        [region, f"{region}{k}", 2020 + k, int(RANDOM.integers(5, 60)), cents / 100]
        for k, cents in enumerate(RANDOM.integers(1000, 90_000, size).tolist())
    ]
    for region, size in {"North": 4, "South": 3, "East": 1, "West": 5}.items()
}
BODY = [row for rows in GROUPS.values() for row in rows]
CLEAN = read(text([NAMES, *BODY]))


def total(rows, *labels):
    labels = [*labels, None, None, None][:3]
    return [*labels, sum(row[3] for row in rows), round(sum(row[4] for row in rows), 2)]


def grouped(labels, above=False):
    sums = [[total(rows, *labels(region))] for region, rows in GROUPS.items()]
    pairs = zip(sums, GROUPS.values(), strict=True)
    return [row for own, rows in pairs for row in (own + rows if above else rows + own)]


def nested():
    rows = grouped(lambda region: (region, "Subtotal"))
    halves = [total(BODY[:7], "Inland total"), total(BODY[7:], "Coast total")]
    return [*rows[:9], halves[0], *rows[9:], halves[1], total(BODY, "Grand Total")]


CERTAIN = {
    "first": [total(BODY, "Grand total"), *BODY],
    "last": [*BODY, total(BODY, "TOTAL:")],
    "sorted in": [*BODY[:6], total(BODY, "Total"), *BODY[6:]],
    "second column": [*BODY, total(BODY, None, "Sum")],
    "among the years": [*BODY, total(BODY, None, None, "Total")],
    "subtotals": [*grouped(lambda region: (f"{region} Total",)), total(BODY, "Grand Total")],
    "subtotals above": [total(BODY, "All"), *grouped(lambda region: (region, "All"), above=True)],
    "two levels": nested(),
    **{
        word: [*BODY, total(BODY, word)]
        for word in ["Gesamtergebnis", "Total général", "Totaal", "Итого", "合计", "Yhteensä"]
    },
}
DOUBTFUL = {
    "last, unlabelled": [*BODY, total(BODY)],
    "first, unlabelled": [total(BODY), *BODY],
    "under another name": [*BODY[:6], total(BODY, "World", "World", 2021), *BODY[6:]],
    "unlabelled subtotals": [*grouped(lambda region: ()), total(BODY)],
    "subtotals with no gap": grouped(lambda region: (region, region, 2020)),
    "a pivot table": [
        *grouped(lambda r: (r, r, 2020), above=True),
        total(BODY, "Total", "-", 2020),
    ],
    "out of date": [*BODY, ["Total", None, None, 400, 7000]],
    "out of date, first": [["Total", "all", 2020, 400, 7000], *BODY],
    "out of date, inside": [*BODY[:4], ["North total", None, None, 1, 2], *BODY[4:]],
    "statistics": [*BODY, *([name, None, None, 30.1, 400] for name in ("Mean", "SD", "n"))],
    "a total, then a mean": [*BODY, total(BODY, "Total"), ["Average", None, None, 30.1, 400]],
    "means of groups": [
        row
        for region, rows in GROUPS.items()
        for row in [*rows, [region, "Average", 2020, *np.mean([r[3:] for r in rows], 0).round(2)]]
    ],
}


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize("form", CERTAIN)
def test_labelled_rows_that_add_up_are_left_out_and_named(form, save):
    content = save([NAMES, *CERTAIN[form]])
    lines = [line for line, row in enumerate(CERTAIN[form], 2) if row in BODY]
    left_out = [str(line) for line in range(2, len(CERTAIN[form]) + 2) if line not in lines]
    assert read(content) == CLEAN
    assert table_of(content).lines.tolist() == lines
    (note,) = notes(content).values()
    assert f" {', '.join(left_out)}: totals" in note
    assert len(table_of(content, totals="keep").lines) == len(CERTAIN[form])


@pytest.mark.parametrize("form", DOUBTFUL)
def test_rows_that_may_be_totals_are_for_the_user_to_settle(form):
    content = text([NAMES, *DOUBTFUL[form]])
    with pytest.raises(InputError, match=r"looks like a row of totals.*totals=drop.*totals=keep"):
        read(content)
    assert read(content, totals="drop") == CLEAN
    assert len(table_of(content, totals="keep").lines) == len(DOUBTFUL[form])


def test_the_margins_of_a_cross_table_are_left_out():
    counts = np.array([[312, 455, 127], [298, 471, 163]])
    counts = np.vstack([counts, counts.sum(0)])
    counts = np.column_stack([counts, counts.sum(1)])
    rows = [
        [sex, age, counts[i, j]]
        for i, sex in enumerate(["F", "M", "Total"])
        for j, age in enumerate(["young", "adult", "old", "Total"])
    ]
    assert read(text([["sex", "age", "n"], *rows]))["n"] == [312, 455, 127, 298, 471, 163]


def test_the_rate_of_both_sexes_together_is_asked_about():
    rates = np.random.default_rng(2).uniform(3, 30, (12, 2)).round(1)
    rows = [
        [year, sex, rate]
        for year, (men, women) in enumerate(rates, 2000)
        for sex, rate in [("Total", round(0.6 * men + 0.4 * women, 1)), ("M", men), ("F", women)]
    ]
    with pytest.raises(InputError, match="totals=drop"):
        read(content := text([["year", "sex", "rate"], *rows]))
    assert read(content, totals="drop")["rate"] == rates.ravel().tolist()


def test_a_category_whose_code_is_the_sum_of_the_others_is_a_category():
    rows = [["none", 1], ["partial", 2], ["total", 3]] * 77
    assert len(table_of(text([["loss", "code"], *rows])).lines) == len(rows)


@pytest.mark.parametrize(
    "rows",
    [
        "Total,6 a,1 b,2 c,3",
        "a,1 b,2 Subtotal,3 c,4 d,2 Subtotal,6 e,1 f,1 Subtotal,2",
        "a,12 b,37 c,31 d,18 e,22 f,120",
    ],
)
def test_small_and_round_totals_are_asked_about(rows):
    with pytest.raises(InputError, match="totals=drop"):
        read("g,x\n" + rows.replace(" ", "\n"))


@pytest.mark.parametrize("label", ["Total", "", "e"])
def test_every_subtotal_of_a_long_table_is_found(label):
    parts = np.random.default_rng(3).integers(1, 500, (1500, 4))
    numbers = np.column_stack([parts, parts.sum(1)]).ravel()
    content = text([["g", "x"], *zip([*"abcd", label] * 1500, numbers, strict=True)])
    assert read(content, totals="drop")["x"] == parts.ravel().tolist()


def test_a_total_of_rounded_amounts_is_a_total():
    rows = [["a", "$1,200.33"], ["b", "$310.33"], ["c", "$95.33"], ["Total", "$1,606.00"]]
    assert read(text([["g", "x"], *rows]))["x"] == [1200.33, 310.33, 95.33]


def test_leaving_out_a_footer_hides_no_subtotal():
    assert read(text([NAMES, *CERTAIN["subtotals"]]), footer=1) == CLEAN


def test_a_file_with_totals_is_not_stored_as_one_without():
    with_total, without = (table_of(text([NAMES, *rows])) for rows in (CERTAIN["last"], BODY))
    assert with_total.to_bytes() != without.to_bytes()
    assert with_total.from_bytes(with_total.to_bytes()).to_bytes() == without.to_bytes()


def ordinary(random, rows):
    """Columns of the kinds that add up by design or by luck."""
    weights = np.repeat(random.normal(70, 9, rows).round(1), 4)[:rows]
    return [
        np.arange(1, rows + 1),
        np.resize([0, 15, 30, 45], rows),
        np.resize([5, 10, 15, 30, 60, 120, 240, 480], rows),
        (np.resize([0, 1, 2, 3], rows) * weights).round(1),
        np.arange(1, rows + 1) / 49,
        random.integers(0, 2, rows),
        random.integers(1, 6, rows),
        random.poisson(random.choice([0.3, 3, 30]), rows),
        random.negative_binomial(0.5, 0.02, rows),
        random.normal(0, 1, rows).round(random.integers(1, 6)),
        random.lognormal(3, 2, rows).round(random.integers(0, 3)),
        100 * random.integers(1, 30, rows),
    ]


def ordinary_file(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([6, 12, 30, 200]))
    kinds = ordinary(random, rows)
    columns = [kinds[k].tolist() for k in random.choice(len(kinds), random.integers(1, 6))]
    labels = [
        ["a", "b", "c", ""],
        ["Total", "Partial"],
        ["Total", "Subtotal", "None"],
        ["poor", "average", "good"],
        ["Total cholesterol", "HDL", "LDL"],
        ["not at all", "some", "all"],
    ][seed % 6]
    groups = np.resize(labels, rows) if seed % 5 else random.choice(labels * 9, rows)
    groups[-2:] = groups[:2] = labels[:2] if rows < 30 else groups[:2]
    return rows, text([["g", *"vwxyz"[: len(columns)]], *zip(groups, *columns, strict=True)])


def test_ordinary_data_raise_no_alarm():
    for seed in range(300):
        rows, content = ordinary_file(seed)
        assert len(table_of(content).lines) == rows, seed


@pytest.mark.parametrize("label", ["Total", "not at all"])
@pytest.mark.parametrize("gaps", [1, 30])
def test_a_category_may_have_gaps_that_no_other_has(label, gaps):
    ages = np.random.default_rng(4).integers(30, 80, 30).tolist()
    kinds = [label, "some", "much"] * 10
    sides = [None if kind == label and k < gaps else "left" for k, kind in enumerate(kinds)]
    assert (
        read(text([["kind", "side", "age"], *zip(kinds, sides, ages, strict=True)]))["age"] == ages
    )


def measured(ids):
    values = np.random.default_rng(1).uniform(1, 9, (len(ids), 2)).round(1)
    return [[each, *row] for each, row in zip(ids, values.tolist(), strict=True)], values


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize("count", [3, 8, 30])
@pytest.mark.parametrize("labels", [["Average"], ["Mean", "SD"], ["Overall"]])
def test_a_summary_among_numbered_rows_is_asked_about(labels, count, save):
    body, _ = measured(range(1, count + 1))
    content = save([["id", "x", "y"], *body, *([label, 4.5, 5.5] for label in labels)])
    with pytest.raises(InputError, match="totals=drop"):
        read(content)
    assert read(content, totals="drop") == read(save([["id", "x", "y"], *body]))


def test_an_average_below_a_few_names_is_a_rating_unless_it_is_their_mean():
    body, values = measured(["poor", "fair", "good", "great"])
    assert len(read(text([["g", "x", "y"], *body, ["average", 4.5, 5.5]]))["g"]) == 5
    with pytest.raises(InputError, match="totals=drop"):
        read(text([["g", "x", "y"], *body, ["average", *values.mean(0).round(2)]]))


def test_a_firm_named_total_is_a_firm():
    firms = ["BP", "Chevron", "Eni", "Shell", "Total", "Valero", "Woodside"]
    content = text([["firm", "sales"], *zip(firms, [210, 197, 94, 316, 218, 145, 14], strict=True)])
    assert read(content)["firm"] == firms
