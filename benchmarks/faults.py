"""Breaks a service while jobs flow through it, and checks them all: `python -m benchmarks.faults`.

The seed fixes the jobs and the order, victims and lengths of the faults.
"""

import argparse
import sys

from tests.e2e.faults import run

RESUME_SECONDS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3, help="each has every kind of fault once")
    parser.add_argument("--hosts", type=int, default=2, help="of the API, and of workers")
    parser.add_argument("--lease-seconds", type=float, default=10)
    parser.add_argument("--sqlite", dest="servers", action="store_false", help="use no servers")
    report = run(**vars(parser.parse_args()))
    for fault, seconds in sorted(report.resumed_after.items()):
        print(f"{fault:16} {len(seconds)} times; work resumed within {max(seconds):4.1f} s")
        if max(seconds) > RESUME_SECONDS:
            report.violations.append(f"{fault}: work resumed after {max(seconds):.0f} s")
    print(f"{report.accepted} jobs accepted, {report.rerun} run again after a fault")
    print(f"{len(report.violations)} violations", *report.violations, sep="\n")
    sys.exit(bool(report.violations))


if __name__ == "__main__":
    main()
