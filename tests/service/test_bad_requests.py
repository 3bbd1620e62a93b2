"""No input gives a 500, and every error is a problem reply."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.servers import assert_problem

MODEL = '"model": {"statements": ["m ~ Normal(0, 1)", "y ~ Normal(m, 1)"]}'
GOOD = f'{{{MODEL}, "data": {{"y": [1, 2]}}, "sampling": {{"method": "metropolis", "tune": 9}}}}'


def with_model(fields):
    return f"{{{MODEL}, {fields}}}"


def with_sampling(options):
    return with_model(f'"data": {{"y": [1]}}, "sampling": {{{options}}}')


BODIES = {
    "empty": ("", "body"),
    "null": ("null", "body"),
    "a list": ("[]", "body"),
    "a string": ('"model"', "body"),
    "a form": ("model=x", "not JSON"),
    "cut short": (GOOD[:-1], "line 1"),
    "not UTF-8": (b'{"name": "\xe9"}', "not JSON"),
    "UTF-16": (GOOD.encode("utf-16"), "not JSON"),
    "lone surrogate": (with_model(r'"name": "\ud800"'), "not JSON"),
    "lone surrogate in a key": (r'{"\udfff": 1}', "not JSON"),
    "very deep": ("[" * 100_000, "not JSON"),
    "deep data": (with_model(f'"data": {{"y": {"[" * 1000}1{"]" * 1000}}}'), "recursion"),
    "deep objects": (with_model(f'"data": {{"y": [{'{"a":' * 190}1{"}" * 190}]}}'), "y"),
    "deep levels": (with_model(f'"levels": {{"y": {"[" * 190}{"]" * 190}}}'), "levels"),
    "NaN": (with_model('"data": {"y": [NaN]}'), "null"),
    "Infinity": (with_sampling('"target_accept": -Infinity'), "null"),
    "overflow": (with_model('"data": {"y": [1e999]}'), ""),
    "data as a number": (with_model('"data": 3'), "data"),
    "data as null": (with_model('"data": null'), "data"),
    "records that are not objects": (with_model('"data": [1, 2]'), ""),
    "unknown field": (with_model('"sampeling": {}'), "sampeling"),
    "NUL in a name": (with_model(r'"name": "a\u0000"'), "control"),
    "draws as a truth": (with_sampling('"draws": true'), "draws"),
    "fractional draws": (with_sampling('"draws": 1.5'), "draws"),
    "huge draws": (with_sampling(f'"draws": {2**63}'), "limit"),
    "huge seed": (with_sampling(f'"seed": {2**63}'), "seed"),
    "past any integer": (with_sampling(f'"draws": {10**400}'), "sampling"),
    "past any float": (with_model(f'"data": {{"y": [{10**400}]}}'), "y"),
    "unknown method": (with_sampling('"method": "gibs"'), "method"),
    "ragged start": (with_sampling('"init": {"m": [[1], [1, 2]]}'), "m"),
}


@pytest.mark.parametrize("case", BODIES)
def test_a_bad_body_is_refused_with_its_cause(api, case):
    body, word = BODIES[case]
    assert_problem(api.post("/fit", content=body), 422, word)


@pytest.mark.parametrize(
    "media_type", [None, "application/x-www-form-urlencoded", "multipart/form-data", "text/plain"]
)
def test_a_body_is_json_whatever_its_content_type(api, media_type):
    headers = {"content-type": media_type} if media_type else {}
    assert api.post("/fit", content=GOOD.encode("utf-8-sig"), headers=headers).status_code == 202


@pytest.mark.parametrize(
    ("method", "address", "status"),
    [
        ("GET", "/nowhere", 404),
        ("GET", "/fit", 405),
        ("PUT", "/jobs/x", 405),
        ("GET", "/jobs/%00", 404),
        ("GET", "/jobs/@%00/summary", 404),
        ("GET", "/jobs/@", 404),
        ("GET", "/jobs/%ED%A0%80%FF", 404),
        ("DELETE", "/jobs/%2E%2E", 404),
        ("DELETE", "/jobs/..%2Fjobs", 404),
        ("GET", f"/jobs/{'x' * 5000}", 404),
        ("GET", "/static-offline-docs/%00", 404),
        ("GET", f"/static-offline-docs/{'x' * 5000}", 404),
        ("GET", "/jobs?status=done", 422),
        ("GET", "/jobs?limit=0", 422),
        ("GET", f"/jobs?before={10**30}", 422),
        ("POST", "/fit?wait=nan", 422),
        ("POST", "/fit?wait=-1", 422),
        ("POST", "/fit?wiat=1", 422),
        ("GET", "/jobs?nmae=mine", 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_address_is_a_problem(api, method, address, status):
    assert_problem(api.request(method, address, content=GOOD), status)


@pytest.mark.parametrize(
    ("body", "loc"),
    [
        (with_sampling('"proposal_scale": -1'), ["sampling", "proposal_scale"]),
        (with_model('"levels": {"g": ["a", null]}'), ["levels", "g", 1]),
        ('{"modle": {}}', ["modle"]),
        ("{}", ["model"]),
    ],
)
def test_a_fault_is_located_in_the_body_as_it_was_sent(api, body, loc):
    assert api.post("/fit", content=body).json()["errors"][0]["loc"] == loc


def test_an_address_too_long_for_the_server_is_a_problem_too(api):
    with closing(HTTPConnection("127.0.0.1", api.base_url.port)) as connection:
        connection.request("GET", f"/jobs?name={'x' * 66_000}")
        reply = connection.getresponse()
        assert reply.headers["content-type"] == "application/problem+json"
        assert json.load(reply)["status"] == reply.status == 400


def test_odd_text_in_a_filter_matches_nothing(api):
    assert api.get("/jobs?name=%00%ED%A0%80'--").json() == {"jobs": [], "next": None}


def test_a_page_of_another_site_cannot_start_a_job(api):
    assert_problem(api.post("/fit", content=GOOD, headers={"Sec-Fetch-Site": "cross-site"}), 403)
    assert api.post("/fit", content=GOOD, headers={"Sec-Fetch-Site": "same-origin"}).is_success


NAMES = st.sampled_from(["y", "m", "vars", "cov", "statements"]) | st.text(max_size=3)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
PLACES = ["model", "data", "data.y", "levels", "missing", "name", "sampling"] + [
    f"sampling.{option}" for option in ("chains", "init", "proposal", "proposal_scale", "seed")
]


@settings(max_examples=200)
@given(place=st.sampled_from(PLACES), value=VALUES)
def test_any_value_in_any_field_is_accepted_or_refused(api, place, value):
    body = json.loads(GOOD)
    outer, _, inner = place.rpartition(".")
    (body[outer] if outer else body)[inner] = value
    reply = api.post("/fit", content=json.dumps(body))
    if reply.status_code == 202:
        api.delete(reply.headers["location"])
    else:
        assert_problem(reply, 422)
