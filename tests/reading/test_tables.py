import csv
import io
import json
import subprocess
import sys
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesd.inference.tables.table import Table
from bayesd.reading import describe
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from tests.reading.files import parquet, read, table_of, workbook
from tests.support.environment import shared

CLEAN = {"g": ["a", "b", "é"], "x": [1.5, -0.25, 1234.5], "n": [12, 1500, 0]}
ROWS = "a,1.5,12\nb,-0.25,1500\né,1234.5,0\n"
TEXT = "g,x,n\n" + ROWS


SHEET = [list(CLEAN), *map(list, zip(*CLEAN.values(), strict=True))]
RECORDS = [dict(zip(CLEAN, row, strict=True)) for row in SHEET[1:]]
SAME = {
    "plain": TEXT,
    "byte order mark": "\ufeff" + TEXT,
    "windows": TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.strip(),
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "pipes": TEXT.replace(",", "|"),
    "aligned": TEXT.replace(",", "   ").replace("\n", " \n  "),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'g,x,n\na,"1,5",12\nb,"-0,25",1500\né,"1234,5",0',
    "thousands points": "g;x;n\na;1,5;12\nb;-0,25;1.500\né;1.234,5;0",
    "thousands commas": 'g,x,n\na,1.5,12\nb,-0.25,"1,500"\né,"1,234.5",0',
    "thousands spaces": "g;x;n\na;1,5;12\nb;\u22120,25;1\u202f500\né;1\xa0234,5;0",
    "title": "Trial, 2024\n\n" + TEXT,
    "padded title": "Trial,,\n,,\n" + TEXT,
    "metadata": "# Exported: today\nYear,2024\nSource,ONS\n" + TEXT,
    "two headers": "Who,Measured,\n" + TEXT,
    "a rule, or no units": "g,x,n\n-,-,---\n" + ROWS,
    "sep line": "sep=;\n" + TEXT.replace(",", ";"),
    "empty rows": "\n" + TEXT.replace("\n", "\n\n,,\n  \n"),
    "stray spaces": TEXT.replace(",", " , "),
    "space before quote": TEXT.replace("a,", '"a", ').replace("1500", ' "1500"'),
    "trailing delimiter": TEXT.replace("\n", ",\n"),
    "trailing delimiter in rows": "g,x,n\n" + ROWS.replace("\n", ",\n"),
    "trailing delimiter in header": "g,x,n,\n" + ROWS,
    "decomposed accent": TEXT.replace("é", "e\u0301"),
    "write.table": '"g" "x" "n"\n"1" "a" 1.5 12\n"2" "b" -0.25 1500\n"3" "é" 1234.5 0\n',
    "write.csv": '"","g","x","n"\n"1","a",1.5,12\n"2","b",-0.25,1500\n"3","é",1234.5,0\n',
    "pandas": pd.DataFrame(CLEAN).to_csv(),
    "json columns": json.dumps(CLEAN),
    "json records": "\ufeff" + json.dumps(RECORDS, indent=1).replace('"a"', '" a "'),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "parquet": parquet(CLEAN, row_group_size=2),
    "parquet by prefixes": parquet(
        CLEAN, use_dictionary=False, column_encoding={"g": "DELTA_BYTE_ARRAY"}
    ),
    "xlsx": workbook(data=SHEET),
    "xlsx among notes": workbook(
        notes=[["Read me"], ["Taken in spring"]],
        data=[[None, "Trial"], [], *([None, *row] for row in SHEET)],
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_clean_table(form):
    assert read(SAME[form]) == CLEAN


SETTLED = {
    "encoding=cp1252": (TEXT.encode("cp1252"), {"encoding": "cp1252"}, CLEAN),
    "encoding=utf-16": (TEXT.encode("utf-16"), {"encoding": "utf-16"}, CLEAN),
    "decimal=comma if it is in": ("a;b\n1.234;1", {"decimal": "comma"}, {"a": [1234], "b": [1]}),
    "decimal=comma if it has": ("a\tb\n1,234\t1", {"decimal": "comma"}, {"a": [1.234], "b": [1]}),
    "decimal=point if it is in": ('a\n"1,234"', {"decimal": "point"}, {"a": [1234]}),
    "'1.234' on line 2": ('a,b\n1.234,"1,2"', {"text": ["b"]}, {"a": [1.234], "b": ["1,2"]}),
    "Line 5 .Total.*totals=drop": (TEXT + "Total,1,2", {"footer": 1}, CLEAN),
    "Line 5 .Batch.*totals=drop": (TEXT + "Batch,1235.75,1512\n,,\n", {"footer": 1}, CLEAN),
    "Line 6 has 1 cell.*footer=1": (TEXT + "\nSource: ONS\n", {"footer": 1}, CLEAN),
    "totals=keep": ("g,x\na,1\nsum,5", {"footer": 0}, {"g": ["a", "sum"], "x": [1, 5]}),
    "skip=1": ("g,x,n\n,cm,kg\n" + ROWS, {"skip": 1}, CLEAN),
    "header=0": ("1,2\n3,4", {"header": 0}, {"column1": [1, 3], "column2": [2, 4]}),
    "header=1": ("g,2020\na,4", {"header": 1}, {"g": ["a"], "2020": [4]}),
    "'gone' on line 5.*na=gone": ("x\n1\n\n2\ngone\n3", {"na": ["gone"]}, {"x": [1, 2, None, 3]}),
    "'Male' on line 3.*text=g": (
        "g\nmale\nMale\nmale",
        {"text": ["g"]},
        {"g": ["male", "Male", "male"]},
    ),
    "text=k": ("k\n1\n2\n<3", {"text": ["k"]}, {"k": ["1", "2", "<3"]}),
    "delimiter=semicolon": ("x\n1,5\n2,5", {"delimiter": "semicolon"}, {"x": [1.5, 2.5]}),
    "decimal=point if the first": ("x\n1,5\n2,5", {"decimal": "point"}, {"x": [5, 5]}),
    "sheet=old": (workbook(old=[["a"], [1]], new=SHEET), {"sheet": "new"}, CLEAN),
}


@pytest.mark.parametrize("message", SETTLED)
def test_an_ambiguous_file_names_the_option_that_settles_it(message):
    content, options, expected = SETTLED[message]
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **options) == expected


REFUSED = {
    "empty": b"",
    "no rows below": "a,b\n",
    "Line 3 has 3 cells": "a,b\n1,2\n1,2,5\n3,4\n5,6\n7,8",
    "Line 5 has 1 cell": "a,b\n1,2\n \n3,4\n5",
    "Line 3 opens a quote": 'a,b\n1,x\n2,"y\n3,z\n',
    "Two columns are named 'a'": "a,a,b\n1,2,3",
    "not a bare number": "a,b\n$1.50,1\n€2.00,2",
    "'12 kg' on line 2": "a,b\n" + "".join(f"{n} kg,1\n" for n in range(12, 18)),
    "'2,5' on line 3 is not written": "a;b\n1.5;1\n2,5;2\n3.5;7",
    "'inf' on line 3": "a\n1.5\ninf\n2",
    "past 1e308": "a\n1.5\n1e999",
    "is compressed": b"BZh91AY",
    "cut short": b"\x1f\x8b\x08",
    "not a form": '--x\r\nContent-Disposition: form-data; name="file"\r\n\r\na\n1',
    "Parquet file is damaged": parquet(CLEAN)[:-20],
    "workbook is damaged": workbook(data=SHEET)[:-200],
    "Write null": '{"a": [1, NaN]}',
    "holds list": parquet({"a": [1], "X": [["p", "q"]]}),
    "should hold a list of 2": parquet({"a": [1, 2], "X": [[1, 2], [3]]}),
    "is infinite in row 1": parquet({"a": [1, np.inf]}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_faulty_file_is_refused_with_its_cause(message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("007 7 NA", ["007", "7", "NA"]),
        ("DE NA FR", ["DE", "NA", "FR"]),
        ("NA", ["NA"]),
        ("male NA None", ["male", None, "None"]),
        ("1.5 NA #DIV/0! .", [1.5, None, None, None]),
        ("TRUE false NA", ["true", "false", None]),
        ("9007199254740993 9007199254740992", ["9007199254740993", "9007199254740992"]),
        ("10mg 20mg 30mg", ["10mg", "20mg", "30mg"]),
        ("1A 1B 2A 2B 3A 3B", ["1A", "1B", "2A", "2B", "3A", "3B"]),
        ("AA Aa aa", ["AA", "Aa", "aa"]),
        ("good average", ["good", "average"]),
        ("1.234 5.678", [1.234, 5.678]),
        ("1 2 3", [1, 2, 3]),
    ],
)
def test_labels_stay_labels_and_gaps_are_gaps(cells, expected):
    assert read("a,b\n" + "".join(f"{cell},x\n" for cell in cells.split()))["a"] == expected


def test_gaps_among_decimal_commas_are_gaps():
    assert read("a;b\n1,5;x\n;x\nNA;x\n.;x\n2;x")["a"] == [1.5, None, None, None, 2]


def test_r_tells_namibia_from_a_gap_by_its_quotes():
    assert read('"c","y"\n"DE",1\n"NA",NA\nNA,3') == {"c": ["DE", "NA", None], "y": [1, None, 3]}


def test_row_names_that_are_more_than_a_count_are_kept():
    assert read('"mpg","cyl"\n"Fiat",32.4,4') == {"row": ["Fiat"], "mpg": [32.4], "cyl": [4]}


@pytest.mark.parametrize(
    ("late", "expected"), [("007", "007"), (" 007", "007"), ("2,5", 2.5), ("NA", None)]
)
def test_the_whole_column_decides_its_type(late, expected):
    assert read("a;b\n" + "1;x\n" * 300_000 + f"{late};x")["a"][-1] == expected


def test_a_bad_column_spoils_no_other():
    table = table_of("a,b\n1,1\nabout 2,2\n3,4")
    assert table.numbers("b").tolist() == [1, 2, 4]
    good, bad = describe(table).columns
    assert (good.type, bad.type) == ("number", "unreadable") and "line 3" in bad.problem


def test_typed_formats_keep_their_types():
    day = date(2024, 1, 31)
    rows = [["a", "b", "c", "d"], [1.234, "007", True, day], ["NA", 7, False, day]]
    expected = {"a": [1.234, None], "b": ["007", "7"], "c": ["true", "false"], "d": [str(day)] * 2}
    assert read(workbook(data=rows), decimal="point") == read(workbook(data=rows)) == expected
    columns = {
        "a": [Decimal("1.234"), None],
        "b": pa.DictionaryArray.from_arrays([2, 0], ["7", "unused", "007"]),
        "c": [True, False],
        "d": [day, day],
    }
    assert read(parquet(columns)) == expected
    types = [column.type for column in describe(table_of(parquet(columns))).columns]
    assert types == ["number", "text", "boolean", "date"]


@pytest.mark.parametrize(
    "name", ["Fish", "Howell1", "Oxboys", "UCBadmit", "WaffleDivorce", "milk", "reedfrogs"]
)
def test_published_files_agree_with_pandas(name):
    path = shared("data", f"{name}.csv")
    factors = {"Oxboys": ["Subject", "Occasion"]}.get(name, [])  # R wrote them in quotes.
    frame = pd.read_csv(path, sep=";", dtype=dict.fromkeys(factors, str))
    assert read(path.read_bytes()) == frame.astype(object).where(frame.notna(), None).to_dict(
        "list"
    )


def repacked(content, member, change):
    source, buffer = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(
                name, change(source.read(name)) if member in name else source.read(name)
            )
    return buffer.getvalue()


@pytest.mark.parametrize(
    "make",
    [
        lambda: parquet({name: np.zeros(50_000) for name in "abcd"}),
        lambda: parquet(
            {"a": ["x" * 2000] * 1000}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
        ),
        lambda: repacked(workbook(a=SHEET), "sheet1", lambda xml: xml + b" " * 2_000_000),
        lambda: repacked(workbook(a=SHEET), "sheet1", lambda x: x.replace(b'"C4"', b'"XFD99999"')),
        lambda: workbook(a=[["x" * 30_000]] * 100),
    ],
)
def test_a_small_file_that_would_expand_hugely_is_refused(make):
    content = make()
    assert len(content) < 20_000
    with pytest.raises(InputError, match=r"Unpacked.*BAYESD_MAX_BODY_BYTES"):
        table_of(content, Limits(max_body_bytes=2**20))


@pytest.mark.parametrize("form", ["plain", "parquet", "xlsx", "json columns"])
def test_the_limit_on_rows_holds_in_every_format(form):
    assert describe(table_of(SAME[form], Limits(max_rows=3))).rows == 3
    with pytest.raises(InputError, match="BAYESD_MAX_ROWS"):
        table_of(SAME[form], Limits(max_rows=2))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e9, 1e9) | st.integers(-9999, 9999).map(lambda n: n / 1000), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_a_number_is_read_exactly_or_called_ambiguous(numbers, delimiter, mark, quoting):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerows([["g", "x"], *(['a, "b"', repr(x).replace(".", mark)] for x in numbers)])
    expected = {"g": ['a, "b"'] * len(numbers), "x": numbers}
    assert read(text.getvalue(), decimal="point" if mark == "." else "comma", footer=0) == expected
    try:
        found = read(text.getvalue(), footer=0)
    except InputError as error:
        found = error.message
    assert found == expected or "is ambiguous" in found


@settings(max_examples=250, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(SAME)),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.text('\n\r,;" \t.0a\0', max_size=3))),
    st.fixed_dictionaries(
        {}, optional=dict.fromkeys(["header", "skip", "footer"], st.integers(0, 4))
    ),
)
def test_damage_gives_a_table_or_a_message(form, edits, options):
    content = SAME[form].encode() if isinstance(SAME[form], str) else SAME[form]
    for share, cut, insert in edits:
        at = int(share * len(content))
        content = content[:at] + insert.encode() + content[at + cut :]
    try:
        outcome = describe(table_of(content, **options)).columns
    except InputError as error:
        outcome = error.message
    assert outcome


def test_parquet_takes_words_for_missing_values():
    content = parquet({"a": [1.5, -999], "b": ["x", "-999"]})
    assert read(content, na=["-999"]) == {"a": [1.5, None], "b": ["x", None]}


def test_no_wrong_byte_in_a_parquet_footer_ends_the_process():
    content = parquet({"a": [1.5, None]}, store_schema=False)
    refused = 0
    for at in range(len(content) - int.from_bytes(content[-8:-4], "little") - 8, len(content)):
        try:
            table_of(content[:at] + bytes([content[at] ^ 0x20]) + content[at + 1 :])
        except InputError:
            refused += 1
    assert refused


def test_the_readers_load_only_when_a_file_comes():
    probe = "import sys, bayesd.reading; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


@pytest.mark.parametrize("kind", [pa.list_(pa.int64()), pa.list_(pa.float32(), 2)])
def test_lists_in_parquet_are_a_matrix(kind):
    content = parquet({"X": pa.array([[1, 2], [3, None], [5, 6]], kind)}, row_group_size=2)
    assert read(content)["X"] == [[1, 2], [3, None], [5, 6]]
    assert read(parquet({"X": [None, [1, 2]]}))["X"] == [[None, None], [1, 2]]


@pytest.mark.parametrize(
    ("last", "expected"),
    [("other", "other"), ("id3", "id3"), (" id3", "id3"), ("N/A", None), ("e\u0301", "\u00e9")],
)
def test_very_many_labels_are_read_like_a_few(last, expected):
    ids = [f"id{row}{'-long-tail' * (row % 7 == 1)}" for row in range(120_000)]
    table = table_of("id,x\n" + "".join(f"{each},1\n" for each in [*ids, last]))
    column = Table.from_bytes(table.to_bytes())["id"]
    labels = [*column.labels, None]
    assert [labels[code] for code in column.codes.tolist()] == [*ids, expected]
    assert len(set(labels)) == len(labels) and column.labels[5:7] == labels[5:7]


def test_measurements_are_no_labels_even_if_most_are_below_a_limit():
    cells = ["<0.5"] * 60 + [f"{k}.5" for k in range(30)]
    content = "level,y\n" + "".join(f"{cell},1\n" for cell in cells)
    assert "'<0.5' on line 2" in table_of(content).unreadable["level"].message


def test_a_few_counts_with_an_open_end_are_labels():
    assert read("children\n0\n1\n3+\n1") == {"children": ["0", "1", "3+", "1"]}
