"""Which peers are timed and for how long, and the file that keeps their timings between runs."""

import hashlib
import inspect
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

import orjson

from benchmarks.pymc_peer import best_peer
from benchmarks.stan_peer import StanPeer
from benchmarks.timing import Timing, warm_fit

NAMES = ("stanli", "nutpie")
TOO_MANY_ROWS = 1_000_000


@dataclass(frozen=True)
class Record:
    """A peer's runs of one model, in the best of its variants."""

    peer: str
    variant: str
    runs: list[Timing]

    @property
    def seconds(self):
        return median(run.seconds for run in self.runs)

    @property
    def speed(self):
        """Effective draws a second; an upper bound, unless every run finished."""
        return median(run.speed for run in self.runs)

    @property
    def finished(self):
        return all(run.finished for run in self.runs)

    @property
    def converged(self):
        return all(run.converged for run in self.runs)


class Peers:
    """The chosen peers. Each is given up on after `limit` seconds, if that is set.

    A timing in `file` is reused while the peer's version, its model and the data are the same.
    """

    def __init__(self, names=NAMES, limit=None, file: Path | None = None):
        self.names, self.limit, self._file = names, limit, file
        self._kept = orjson.loads(file.read_bytes()) if file and file.exists() else {}

    def records(self, name, workload, repeats):
        """Returns, by name, the record of each chosen peer that has this workload's model."""
        return {
            peer: self._record(name, peer, workload, repeats)
            for peer in self.names
            if _source(peer, workload) and workload.rows < TOO_MANY_ROWS
        }

    def kept(self, label, peer, workload, measure, is_enough=lambda _: True):
        """Returns the JSON value that is kept under this label, or else keeps `measure()`."""
        setting = orjson.dumps([version(peer), _source(peer, workload), workload.data])
        key, digest = f"{label}, {peer}", hashlib.sha256(setting).hexdigest()[:16]
        entry = self._kept.get(key)
        if not (entry and entry["digest"] == digest and is_enough(entry["value"])):
            entry = self._kept[key] = {"digest": digest, "value": measure()}
            if self._file:
                self._file.write_bytes(orjson.dumps(self._kept, option=orjson.OPT_INDENT_2))
        return entry["value"]

    def _record(self, name, peer, workload, repeats):
        def measure():
            if peer == "nutpie":
                sampler, first = best_peer(workload, self.limit)
            else:
                sampler = StanPeer(workload)
                first = warm_fit(sampler, self.limit)
            runs = [first]
            if first.finished:
                runs = repeats.of(
                    lambda turn: sampler.fit(turn, self.limit) if turn else first, first.seconds
                )
            plain = [run._replace(result=None)._asdict() for run in runs]
            return {"variant": sampler.variant, "runs": plain}

        def had_as_long(found):
            stopped = [run["seconds"] for run in found["runs"] if not run["finished"]]
            return all(self.limit and seconds >= self.limit for seconds in stopped)

        found = self.kept(name, peer, workload, measure, had_as_long)
        return Record(peer, found["variant"], [Timing(**run) for run in found["runs"]])


def _source(peer, workload):
    if peer == "stanli":
        return workload.stan
    return workload.pymc and inspect.getsource(workload.pymc) + repr(workload.variants)
