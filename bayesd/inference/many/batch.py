"""The fits of all parts, and the one file that holds them.

Each part is stored as its own archive would be, packed into bytes, so that parts may differ in
their parameters and one can be opened without the rest. Shares are joined without being unpacked.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from cachetools import LRUCache
from pydantic import TypeAdapter

from bayesd.inference.arrays import Array
from bayesd.inference.fit import BY_ELEMENT, Fit, require_known_format
from bayesd.inference.many.labels import respelt
from bayesd.inference.tables.conventions import FORMAT
from bayesd.schemas.archive import Archive, Group, Labelled
from bayesd.schemas.errors import ConflictError, InputError, Problem, did_you_mean, listing
from bayesd.schemas.jobs import Outcome
from bayesd.schemas.results import Caution

_WORD = 8
_OPEN_BYTES, _ENTRY_BYTES = 2**23, 400


class Entry(NamedTuple):
    """Where a part's fit lies and how it ended, or why it has none."""

    error: Problem | None = None
    share: int = 0
    start: int = 0
    stop: int = 0
    converged: bool = False
    method: str = ""
    rows: int = 0
    parameters: int = 0
    warnings: tuple[str, ...] = ()
    """Their codes."""


_ENTRIES, _COLUMNS = TypeAdapter(dict[str, Entry]), TypeAdapter(list[str])
_ROWS = TypeAdapter(list[int])


@dataclass(frozen=True)
class Batch:
    """Finished fits, by the label of their part."""

    by: list[str]
    seed: int
    entries: Mapping[str, Entry]
    shares: Sequence[Array]
    """The packed archives of each share's parts, end to end."""
    unload: Callable[[], None] | None = None
    """As a fit's."""
    dropped_rows: Sequence[int] = ()
    """In the whole table."""
    _open: LRUCache[str, Fit] = field(
        default_factory=lambda: LRUCache(_OPEN_BYTES, lambda fit: min(fit.nbytes, _OPEN_BYTES))
    )
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def of(cls, by: list[str], seed: int, results: Iterable[tuple[str, Fit | Problem]]) -> Self:
        """Returns a batch of one share."""
        entries, content = {}, bytearray()
        for label, fit in results:
            if isinstance(fit, Problem):
                entries[label] = Entry(fit)
                continue
            start, sizes = len(content), (fit.model.rows, len(fit.posterior.matrix))
            _pack(fit.to_archive(), content)
            ending = fit.converged, fit.verdict.method
            codes = tuple(dict.fromkeys(warning.code for warning in fit.verdict.warnings))
            entries[label] = Entry(None, 0, start, len(content), *ending, *sizes, codes)
        return cls(by, seed, entries, [np.frombuffer(content or bytes(_WORD), np.uint8)])

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """Returns batches of one share each as one."""
        entries = {
            label: entry._replace(share=number)
            for number, batch in enumerate(batches)
            for label, entry in batch.entries.items()
        }
        return cls(batches[0].by, batches[0].seed, entries, [own.shares[0] for own in batches])

    @property
    def converged(self) -> bool:
        """Whether every part has a fit that passed every check."""
        return all(entry.converged for entry in self.entries.values())

    @property
    def fitted(self) -> list[str]:
        """The labels of the parts that have a fit."""
        return [label for label, entry in self.entries.items() if not entry.error]

    @property
    def parameters(self) -> int:
        """How many entries one draw of all parts stores."""
        return sum(entry.parameters for entry in self.entries.values())

    @property
    def nbytes(self) -> int:
        """About how many bytes it may come to hold in memory."""
        content = sum(share.nbytes for share in self.shares)
        held = _OPEN_BYTES if self.unload else content + min(_OPEN_BYTES, 2 * content)
        return held + _ENTRY_BYTES * len(self.entries)

    def label(self, text: str) -> str:
        """Returns the label of the part that a request names, or raises `InputError`."""
        if text in self.entries:
            return text
        for table in (self.part(label).model.table for label in self.fitted[:1]):
            if (label := respelt(text, [table[name] for name in self.by])) in self.entries:
                return label
        hint = did_you_mean(text, list(self.entries)[:2000])
        raise InputError(f"The fit has no part '{text[:200]}'.{hint}", ("part",))

    def part(self, text: str) -> Fit:
        """Returns a part's fit. Raises as `label` does, or `ConflictError` if the part failed."""
        label = self.label(text)
        with self._lock:
            if label not in self._open:
                self._open[label] = Fit.from_archive(self.archive_of(label))
            return self._open[label]

    def archive_of(self, label: str) -> Archive:
        """Returns a part as its fit's `to_archive` gave it, but for the names of dimensions."""
        entry = self.entries[label]
        if entry.error:
            raise ConflictError(f"Part '{label[:200]}' has no fit: {entry.error.detail}", ("part",))
        content = self.shares[entry.share][entry.start : entry.stop]
        return replace(_unpacked(content), release=self.unload)

    def failure(self, labels: list[str]) -> Caution:
        """Returns the warning that these parts could not be fitted."""
        error = self.entries[labels[0]].error
        assert error is not None
        return Caution(
            code="parts_failed",
            message=f"Of {len(self.entries):,} parts, {len(labels):,} could not be fitted: "
            f"{listing(labels)}. In '{labels[0][:200]}': {error.detail}",
            remedy="The summary has each one's error.",
        )

    def outcome(self, timings: dict[str, float]) -> dict[str, Any]:
        """Returns what the row of its job records."""
        entries = self.entries.values()
        methods = Counter(entry.method for entry in entries if not entry.error)
        count, failed = len(entries), len(entries) - methods.total()
        converged = sum(entry.converged for entry in entries)
        plan = f"Each of {count:,} parts by {listing(self.by)} was fitted apart: "
        plan += f"{converged:,} converged" + f", and {failed:,} could not be fitted" * bool(failed)
        method = max(methods, key=methods.__getitem__, default=None)
        told = Outcome(method=method, plan=f"{plan}.", converged=self.converged, timings=timings)
        return told.model_dump() | {BY_ELEMENT: True}

    def to_archive(self) -> Archive:
        """Returns the form in which it is stored."""
        groups = {
            f"share_{number}": Group({"parts": Labelled(("byte",), content)})
            for number, content in enumerate(self.shares)
        }
        attributes = {
            "bayesd_format": str(FORMAT),
            "by": orjson.dumps(self.by).decode(),
            "seed": str(self.seed),
            "dropped_rows": orjson.dumps(self.dropped_rows).decode(),
            "parts": _ENTRIES.dump_json(dict(self.entries)).decode(),
        }
        return Archive(groups, attributes)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Reads what `to_archive` gave. Raises `ConflictError` for a newer release's format."""
        require_known_format(archive)
        told, groups = archive.attributes, archive.groups
        shares = [groups[f"share_{k}"].variables["parts"].values for k in range(len(groups))]
        by, entries = _COLUMNS.validate_json(told["by"]), _ENTRIES.validate_json(told["parts"])
        dropped = _ROWS.validate_json(told.get("dropped_rows", "[]"))
        return cls(by, int(told["seed"]), entries, shares, archive.release, dropped)


type Stored = Fit | Batch
"""What the file of a job holds."""


def is_batch(archive: Archive) -> bool:
    """Whether an archive claims to hold a `Batch`."""
    return "parts" in archive.attributes


def stored_in(archive: Archive) -> Stored:
    """Reads the archive of any job."""
    return (Batch if is_batch(archive) else Fit).from_archive(archive)


def selected(stored: Stored, part: str | None) -> Stored:
    """Returns a batch's part, if one is named. Anything else is returned as it is."""
    return stored.part(part) if isinstance(stored, Batch) and part is not None else stored


def single(stored: Stored) -> Fit:
    """Returns a fit. Raises `InputError` for a batch, of which a part must be chosen."""
    if isinstance(stored, Fit):
        return stored
    raise InputError(
        f"The fit has {len(stored.entries):,} parts, by {listing(stored.by)}, and this applies to "
        f"one at a time. Choose it, as in part={next(iter(stored.entries))[:200]}.",
        ("part",),
    )


def _pack(archive: Archive, content: bytearray) -> None:
    """Adds the length of a header in JSON, that header, and the arrays, each aligned to a word."""
    arrays = [
        (group, name, np.ascontiguousarray(variable.values))
        for group, own in archive.groups.items()
        for name, variable in own.variables.items()
    ]
    layout = [(group, name, values.dtype.str, values.shape) for group, name, values in arrays]
    header = orjson.dumps([archive.attributes, layout])
    content += len(header).to_bytes(_WORD, "little")
    for piece in (memoryview(header), *(values.data for *_, values in arrays)):
        content += piece
        content += bytes(-len(content) % _WORD)


def _unpacked(content: Array) -> Archive:
    end = _WORD + int.from_bytes(content[:_WORD].data, "little")
    attributes, layout = orjson.loads(content[_WORD:end].data)
    groups: dict[str, Group] = {}
    for group, name, kind, shape in layout:
        start = end + -end % _WORD
        end = start + math.prod(shape) * np.dtype(kind).itemsize
        values = content[start:end].view(kind).reshape(shape)
        groups.setdefault(group, Group()).variables[name] = Labelled((), values)
    return Archive(groups, attributes)
