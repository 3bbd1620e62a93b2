"""What a refusal advises is taken from its own words, followed, and must give the table."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from urllib.parse import parse_qs

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayesd.schemas.errors import InputError
from tests.reading.files import parquet, read, sheet, workbook

CLEAN = {"g": ["a", "b", "é", "d"], "x": [1.5, 2.5, 7.25, 3]}
ROWS = "a,1.5\nb,2.5\né,7.25\nd,3\n"
TEXT = "g,x\n" + ROWS
SHEET = [list(CLEAN), *zip(*CLEAN.values(), strict=True)]
NOTES = "Source: ONS\nRevised in May\n"
NAMELESS = dict(zip(["column1", "column2"], CLEAN.values(), strict=True))


def refusal(content, **options):
    with pytest.raises(InputError) as raised:
        read(content, **options)
    return raised.value.message


def followed(message, start):
    """The options that a user gets by pasting the advice that starts so into a URL."""
    message = re.sub(r"\b\w+=[^=]*? \(in a URL, (\S+)\)", r"\1", message)
    advice = re.search(rf"(?={re.escape(start)})\S+(?: and na=\S+)*", message)[0]
    query = parse_qs(advice.rstrip(".,;)").replace(" and ", "&").partition("#")[0])
    return {
        name: each if name in ("na", "text", "number") else each[0] for name, each in query.items()
    }


def hidden():
    book = openpyxl.load_workbook(io.BytesIO(workbook(front=[], data=SHEET)))
    book["data"].sheet_state = "hidden"
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def gaps(count):
    return {"g": CLEAN["g"] + ["e", "f"][:count], "x": CLEAN["x"] + [None] * count}


# The file, the options first sent, the start of the advice to follow, and the table.
OPTIONS = {
    "windows text": (TEXT.encode("cp1252"), {}, "encoding=", CLEAN),
    "unicode text": (TEXT.encode("utf-16"), {}, "encoding=", CLEAN),
    "unicode as windows": (TEXT.encode("utf-16"), {"encoding": "cp1252"}, "encoding=", CLEAN),
    "no mark": (TEXT.encode("utf-16-le"), {}, "encoding=utf-16-le", CLEAN),
    "no mark, big end": (TEXT.encode("utf-16-be"), {}, "encoding=utf-16-be", CLEAN),
    "units": ("g,x\n,cm\n" + ROWS, {}, "skip=", CLEAN),
    "units and notes": ("g,x\n,cm\n,dry\n" + ROWS, {}, "skip=", CLEAN),
    "names above units": ("a,b\ng,x\n,cm\n" + ROWS, {}, "header=", CLEAN),
    "words in a first row": ("g,x\ne,lost\n" + ROWS, {"na": ["-"]}, "skip=1", CLEAN),
    "no names": (ROWS, {}, "header=0", NAMELESS),
    "no names, and a title": ("Trial\n\n" + ROWS, {}, "header=0", NAMELESS),
    "a year for a name": (
        "Trial\ng,2020\n" + ROWS,
        {},
        "header=",
        {"g": CLEAN["g"], "2020": CLEAN["x"]},
    ),
    "an empty header": ("\n" + TEXT, {"header": 1}, "header=", CLEAN),
    "notes": (TEXT + NOTES, {}, "footer=", CLEAN),
    "more notes than said": (TEXT + NOTES, {"footer": 1}, "footer=", CLEAN),
    "a note with commas": (TEXT + "Source: ONS, Eurostat, OECD\n", {}, "footer=", CLEAN),
    "a note of two lines": (TEXT + '"Source:\nONS"\n', {}, "footer=", CLEAN),
    "notes among numbers": (TEXT + ",Source\n,ONS\n", {}, "footer=", CLEAN),
    "notes in a sheet": (sheet([*SHEET, [None, "Source"], [None, "ONS"]]), {}, "footer=", CLEAN),
    "a total": (TEXT + ",14.25\n", {}, "totals=drop", CLEAN),
    "a word": (TEXT + "e,lost\n", {}, "na=", gaps(1)),
    "two words": (TEXT + "e,not done\nf,#lost\n", {}, "na=", gaps(2)),
    "a word among money": ("g,x\na,$1.5\nb,$2.5\né,$7.25\nd,$3\ne,free", {}, "na=", gaps(1)),
    "infinity": (TEXT + "e,inf\n", {}, "na=", gaps(1)),
    "infinity in parquet": (parquet({"x": [1, -np.inf]}), {}, "na=", {"x": [1, None]}),
    "an awkward name": ("R&D + %\n1\n2\n<3", {}, "text=", {"R&D + %": ["1", "2", "<3"]}),
    "a wrapped name": ('"a\nb"\n1\n2\n<3', {}, "text=", {"a b": ["1", "2", "<3"]}),
    "two spellings": ("g\nmale\nMale", {}, "text=", {"g": ["male", "Male"]}),
    "codes": ("k\n1.1\n1.10", {}, "text=", {"k": ["1.1", "1.10"]}),
    "no codes": ("k\n1.1\n1.10", {}, "number=", {"k": [1.1, 1.1]}),
    "a sheet": (workbook(**{"Q1 & Q2": SHEET, "old": SHEET}), {}, "sheet=", CLEAN),
    "a hidden sheet": (hidden(), {}, "sheet=", CLEAN),
    "text beside stored numbers": (
        sheet([["a", "b"], ["1,234", 2.5]]),
        {},
        "decimal=comma",
        {"a": [1.234], "b": [2.5]},
    ),
    "both marks": (
        "a;b;c\n1.234;2,5;2.5",
        {},
        "decimal=comma",
        {"a": [1234], "b": [2.5], "c": [2.5]},
    ),
    "euros": ("a\n€1.234\n€2.500", {}, "decimal=comma", {"a": [1234, 2500]}),
    "one column of commas": ("x\n1,5\n2,5", {}, "delimiter=", {"x": [1.5, 2.5]}),
    "row names": ("x\n1,5\n2,7", {}, "decimal=", {"x": [5, 7]}),
}


@pytest.mark.parametrize("case", OPTIONS)
def test_the_option_that_a_refusal_advises_gives_the_table(case):
    content, options, start, expected = OPTIONS[case]
    assert read(content, **options | followed(refusal(content, **options), start)) == expected


# The advice, the file, and the file once it has been followed.
EDITS = {
    "Put quotes around": ("g,x\na,1\nb,c,2\nd,5\ne,7", 'g,x\na,1\n"b,c",2\nd,5\ne,7'),
    "Give it an empty cell": ("g,x\na,1\nb\nd,5\ne,7", "g,x\na,1\nb,\nd,5\ne,7"),
    "Name every column": ("g,x\na,1,5\na,2,5", "g;x\na;1,5\na;2,5"),
    "never closed": ('x,g\n1,a\n2,"b\n3,c\n', 'x,g\n1,a\n2,"b"\n3,c\n'),
    "remove that line": (TEXT + TEXT, TEXT + ROWS),
    "Rename one": ("x,x,g\n1,2,a", "x,y,g\n1,2,a"),
    "Write them all one way": ("g;x\na;1.5\nb;2,5", "g;x\na;1,5\nb;2,5"),
    "Write bare numbers": ("x\n1\n(2)\n5", "x\n1\n-2\n5"),
    "Spell them alike": ("g\nmale\nMale", "g\nmale\nmale"),
    "Write null": ('{"x": [1, NaN]}', '{"x": [1, null]}'),
    "Unpack it": (bz2.compress(TEXT.encode()), TEXT),
}


@pytest.mark.parametrize("advice", EDITS)
def test_the_edit_that_a_refusal_advises_is_enough(advice):
    before, after = EDITS[advice]
    assert advice in refusal(before)
    assert "x" in read(after) or read(after) == {"g": ["male", "male"]}


def test_an_option_that_json_would_ignore_is_refused():
    assert "leave out na=" in refusal('{"x": [1, -999]}', na=["-999"])


def saved(method, **options):
    getattr(pd.DataFrame({"x": [1.5, 2.5]}), method)(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def open_document():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
    return buffer.getvalue()


RDS = b"X\n\0\0\0\3\0\4\3\1\0\3\5\0\0\0\0\5UTF-8"
FOREIGN = {
    "Stata": [saved("to_stata", version=version) for version in (114, 117, 118)],
    "Feather": [b"FEA1\0\0\0\0"],
    "pickle": [saved("to_pickle")],
    "SPSS": [b"$FL2@(#) IBM SPSS STATISTICS 64-bit\xff\0", b"$FL3@(#) IBM SPSS"],
    "SAS": [bytes(12) + bytes.fromhex("c2ea8160b31411cf"), b"HEADER RECORD*******LIBRARY HEADER"],
    "R data": [RDS, gzip.compress(RDS), lzma.compress(b"RDX3\n" + RDS), bz2.compress(b"RDX2\n")],
    "OpenDocument": [open_document()],
}


@pytest.mark.parametrize("name", FOREIGN)
def test_another_program_s_file_is_named(name):
    for content in FOREIGN[name]:
        assert name in refusal(content) and "encoding" not in refusal(content)
