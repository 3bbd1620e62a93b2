"""Sends generated requests to a service of its own: `python -m benchmarks.fuzz`.

No reply may be a 500 or take long, and no process of the service may die.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import httpx

from bayesd.schemas.families import RESPONSE_FAMILIES
from benchmarks.fuzz_jobs import form_request, question
from tests.e2e import workload
from tests.inference.model import test_fuzzing as grammar
from tests.support.fitting import plain
from tests.support.servers import REGRESSION, Client, serving

HANG_SECONDS = 20
# A generated job may be valid and long, and a generated `wait` would sit through it.
SETTINGS = {"max_job_seconds": 3, "max_stored_values": 1_000_000, "log_level": "warning"}
CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"
FORMULAS = [
    "y ~ x + g + x:g + (1 + x | g)",
    "y ~ 0 + C(g) * scale(x) + (x || h) + offset(log(t))",
    "grade | trials(3) ~ poly(x, 2) + bs(x, df=4) + I(x ^ 2) - 1",
    "log(t) | cens(flag) + weights(t) ~ center(x) + (1 | g / h)",
    "flag ~ (x + g) * h - x:h",
    "y | se(t) ~ `x` + (1 | g:h)",
]
# Fits for schemathesis, and the routes to try on each.
SUBJECTS = {
    "a regression": (workload.fit(REGRESSION, 12), ""),
    "a batch": (workload.fit(REGRESSION, 40, by=["part"]), "summary|predict|update|export"),
    "a series": (workload.KINDS["forecast"].request, "predict|query|backtest"),
    "lifetimes": (workload.KINDS["survival"].request, "survival|effects"),
}
QUESTIONS = 6
_TOKEN = re.compile(r"\w+|\S")


def fuzz_api(api: Client, examples: int, seed: int) -> list[str]:
    """Schemathesis, from the OpenAPI description: on each of `SUBJECTS`, then on any id."""
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{api.base_url}/openapi.json",
    ]
    command += [f"--checks={CHECKS}", f"--max-examples={examples}", f"--seed={seed}"]
    command += [f"--request-timeout={HANG_SECONDS}", "--no-color", "--suppress-health-check=all"]
    command += ["--phases=examples,coverage,fuzzing"]
    passes = {}
    for name, (request, routes) in SUBJECTS.items():
        job = api.post("/fit?wait=60", json=request).json()
        assert job["status"] == "succeeded", job
        configuration = f'[parameters]\n"path.id" = "{job["id"]}"\n'
        passes[name] = (configuration, f"--include-path-regex=^/jobs/.*/({routes})")
    # Last, since it deletes the jobs that it finds.
    passes["other routes"] = ("", "--exclude-path-regex=^/jobs/.*/")
    failures = []
    for name, (configuration, selection) in passes.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "schemathesis.toml").write_text(configuration)
            if subprocess.run([*command, selection], cwd=folder).returncode:
                failures.append(f"schemathesis found failures on {name}")
    return failures


def mutated(text: str, rng: random.Random) -> str:
    """With a few of its tokens dropped, replaced, moved or repeated."""
    tokens = _TOKEN.findall(text)
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        start = rng.randrange(len(tokens) + 1)
        span = slice(start, start + rng.choice([0, 1, 1, 3]))
        elsewhere = rng.randrange(len(tokens) + 1)
        tokens[span] = rng.choice(
            [
                [],
                [rng.choice(grammar.TOKENS)],
                [rng.choice(list(grammar.DATA))],
                tokens[elsewhere : elsewhere + 3],
                tokens[span] * rng.choice([2, 60, 3000]),
                [chr(rng.choice([rng.randrange(0x80), rng.randrange(0xD800)]))],
            ]
        )
    return re.sub(r"(?<=[|+=*<>\d`\"]) (?=[|=*.])|(?<=[.`\"]) | (?=[`\"])", "", " ".join(tokens))


def checks(rng: random.Random) -> Iterator[dict]:
    data = plain(grammar.DATA)
    while True:
        for statement in (grammar.statement(rng), mutated(grammar.statement(rng), rng)):
            yield {"model": {"statements": [*grammar.BASE, statement]}, "data": data}
        family = rng.choice(["gaussian", rng.choice(list(RESPONSE_FAMILIES))])
        model = {"formula": mutated(rng.choice(FORMULAS), rng), "family": family}
        yield {"model": model, "data": data}
        request = form_request(rng)
        given = request["model"]["formula"]
        first, *others = [given] if isinstance(given, str) else given
        yield request | {"model": request["model"] | {"formula": [mutated(first, rng), *others]}}


@dataclass
class Sender:
    """Sends requests, and keeps those whose replies have none of the `expected` statuses."""

    api: Client
    expected: tuple[int, ...]
    statuses: Counter = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    slowest: float = 0

    def send(
        self, address: str, body: dict | None = None, **options: object
    ) -> httpx.Response | None:
        """The reply, if it is a success. `options` are those of httpx."""
        method, started = "GET" if body is None and not options else "POST", time.perf_counter()
        try:
            reply = self.api.request(method, address, json=body, timeout=HANG_SECONDS, **options)
            status = reply.status_code
        except httpx.TransportError as error:
            reply, status = None, type(error).__name__
        self.slowest = max(self.slowest, time.perf_counter() - started)
        self.statuses[status] += 1
        if status not in self.expected:
            self.failures.append(f"{status}: {address} {abridged(body or {})}")
        return reply if reply and reply.is_success else None

    def __str__(self) -> str:
        return f"{dict(self.statuses)}; the slowest took {self.slowest:.2f} s"


def abridged(body: dict) -> str:
    told = {name: value for name, value in body.items() if name not in ("data", "tables")}
    if statements := told.get("model", {}).get("statements"):
        told["model"] = statements[-1]
    return f"{told!r:.500}"


def fuzz_grammar(api: Client, examples: int, seed: int) -> list[str]:
    """Statements and formulas go to /check, which also simulates from what it accepts."""
    sender = Sender(api, (200, 422))
    for request in islice(checks(random.Random(seed)), examples):
        sender.send("/check", request)
    print(f"{examples} models: {sender}")
    return sender.failures


def fuzz_jobs(api: Client, examples: int, seed: int) -> list[str]:
    """Each job that succeeds is asked some questions, and may be exported and imported."""
    sender, endings = Sender(api, (200, 201, 202, 422)), Counter()
    route = api.get("/openapi.json").json()["paths"]["/jobs/{id}/plots/{kind}"]["get"]
    plots = next(each["schema"]["enum"] for each in route["parameters"] if each["name"] == "kind")
    for number in range(seed, seed + examples):  # So that one can be repeated alone.
        known, request = len(sender.failures), form_request(rng := random.Random(number))
        if reply := sender.send("/fit?wait=10", request):
            job = reply.json()
            endings[job["status"]] += 1
            if (job["error"] or {}).get("status") == 500:
                sender.failures.append(job["error"]["detail"])
            has_part = (
                job["status"] == "succeeded" and "by" in request and _has_part(api, job["id"])
            )
            for _ in range(QUESTIONS if job["status"] == "succeeded" else 0):
                address, body = question(job["id"], request["data"], plots, rng)
                part = {"part": "lot 0"} if rng.random() < 0.6 and has_part else {}
                sender.send(str(httpx.URL(address).copy_merge_params(part)), body)
            if job["status"] == "succeeded" and rng.random() < 0.1:
                file = api.get(f"/jobs/{job['id']}/export").content
                if not sender.send("/jobs/import", content=file):
                    sender.failures.append("its own export is refused")
        if len(sender.failures) > known:
            sender.failures[-1] += f"\n  of job --seed={number}: {abridged(request)}"
    print(f"{examples} jobs, of which {dict(endings)}: {sender}")
    return sender.failures


def _has_part(api: Client, job: str) -> bool:
    """Whether the first part was fitted. To ask for one that failed is rightly a 409."""
    parts = api.get(f"/jobs/{job}/summary?wait=10").json()["parts"]
    return not parts.get("lot 0", {}).get("error")


# Each with its number of examples.
TARGETS = {"api": (fuzz_api, 100), "grammar": (fuzz_grammar, 20_000), "jobs": (fuzz_jobs, 500)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="by default all")
    parser.add_argument("--examples", type=int, help="100 a route, 20,000 models, or 500 jobs")
    parser.add_argument("--seed", type=int, default=1)
    options, failures = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        with path.open("w") as log, serving(Path(folder, "data"), log=log, **SETTINGS) as api:
            for name, (fuzz, examples) in TARGETS.items():
                if options.target in (None, name):
                    failures += fuzz(api, options.examples or examples, options.seed)
            rows = api.backend.jobs.finished_since(0)
            failures += [
                f"a crash in: {row.submission or row.request}" for row in rows if row.crashes
            ]
        faults = ("internal fault", "could not be carried out", "restarting")
        failures += [
            line for line in path.read_text().splitlines() if any(f in line for f in faults)
        ]
    print(f"{len(failures)} failures", *failures, sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
