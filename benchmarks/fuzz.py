"""Sends generated requests to a service of its own: `python -m benchmarks.fuzz api` or `grammar`.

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
from pathlib import Path

import httpx

from bayesd.schemas.families import RESPONSE_FAMILIES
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
_TOKEN = re.compile(r"\w+|\S")


def fuzz_api(api: Client, examples: int, seed: int) -> list[str]:
    """Schemathesis, from the OpenAPI description: on a job that exists, then on any id."""
    job = api.fit(REGRESSION, {"x": [*range(12)], "y": [*range(0, 30, 5)] * 2}).rpartition("/")[2]
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{api.base_url}/openapi.json",
    ]
    command += [f"--checks={CHECKS}", f"--max-examples={examples}", f"--seed={seed}"]
    command += [f"--request-timeout={HANG_SECONDS}", "--no-color", "--suppress-health-check=all"]
    command += ["--phases=examples,coverage,fuzzing"]
    passes = {
        "a real job": (f'[parameters]\n"path.id" = "{job}"\n', "--include-path-regex=^/jobs/.*/"),
        "other routes": ("", "--exclude-path-regex=^/jobs/.*/"),
    }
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


def models(rng: random.Random) -> Iterator[dict]:
    while True:
        yield {"statements": [*grammar.BASE, grammar.statement(rng)]}
        yield {"statements": [*grammar.BASE, mutated(grammar.statement(rng), rng)]}
        family = rng.choice(["gaussian", rng.choice(list(RESPONSE_FAMILIES))])
        yield {"formula": mutated(rng.choice(FORMULAS), rng), "family": family}


def fuzz_grammar(api: Client, examples: int, seed: int) -> list[str]:
    """Statements and formulas go to /check, which also simulates from what it accepts."""
    data, statuses, failures, slowest = plain(grammar.DATA), Counter(), [], 0.0
    for _, model in zip(range(examples), models(random.Random(seed)), strict=False):
        started = time.perf_counter()
        try:
            reply = api.post("/check", json={"model": model, "data": data}, timeout=HANG_SECONDS)
            status = reply.status_code
        except httpx.TransportError as error:
            status = type(error).__name__
        slowest = max(slowest, time.perf_counter() - started)
        statuses[status] += 1
        if status not in (200, 422):
            failures.append(f"{status}: {model.get('statements', [model])[-1]!r:.500}")
    print(f"{examples} models: {dict(statuses)}; the slowest took {slowest:.2f} s")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", choices=["api", "grammar"], help="by default both")
    parser.add_argument("--examples", type=int, help="100 for each route, or 20,000 models")
    parser.add_argument("--seed", type=int, default=1)
    options, failures = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        with path.open("w") as log, serving(Path(folder, "data"), log=log, **SETTINGS) as api:
            for name, fuzz, examples in (("api", fuzz_api, 100), ("grammar", fuzz_grammar, 20_000)):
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
