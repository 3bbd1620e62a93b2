"""The summary of all parts of a batch."""

from collections import defaultdict
from collections.abc import Mapping

import orjson

from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.documents import require_sendable
from bayesd.inference.analysis.summary import parameters_of
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.many.batch import Batch
from bayesd.schemas.errors import InputError, Problem, listing
from bayesd.schemas.results import (
    Caution,
    Document,
    Estimate,
    Interval,
    PartSummary,
    Summary,
    SummaryQuery,
)

_NUMBERS_IN_ESTIMATE = 16


def part_summary(view: FitView | Problem, query: SummaryQuery) -> PartSummary:
    """Returns what a batch's summary says of one part. Raises `InputError` for unknown `vars`."""
    if isinstance(view, Problem):
        return PartSummary(converged=False, warnings=[], parameters={}, error=view)
    return _part(view, parameters_of(view, query))


def _part(view: FitView, parameters: dict[str, Estimate]) -> PartSummary:
    warnings = view.sampler_verdict.warnings
    return PartSummary(converged=view.converged, warnings=warnings, parameters=parameters)


def summary(batch: Batch, query: SummaryQuery, context: QuestionContext) -> Summary:
    """Returns each part's estimates. Raises `InputError` if no part has the `vars`."""
    parts, errors, numbers = {}, [], 0
    for place, (label, entry) in enumerate(batch.entries.items()):
        context.monitor.report("summarising", place / len(batch.entries))
        view = entry.error or FitView(batch.part(label))
        try:
            parts[label] = part_summary(view, query)
        except InputError as error:  # Parts may differ in their levels.
            assert isinstance(view, FitView)
            errors.append(error)
            parts[label] = _part(view, {})
        numbers += _NUMBERS_IN_ESTIMATE * len(parts[label].parameters)
        require_sendable(numbers, "Choose some parameters with vars, or one part.")
    if errors and not numbers:
        raise errors[0]
    return _around(batch, query, parts)


def default_summary(batch: Batch, encoded: Mapping[str, str]) -> Document:
    """Returns what `summary` gives with no options, from each `part_summary` in JSON."""
    parts = {label: orjson.Fragment(text) for label, text in encoded.items()}
    reply = _around(batch, SummaryQuery(), {}).model_dump(mode="json") | {"parts": parts}
    return Document(orjson.dumps(reply), "application/json")


def _around(batch: Batch, query: SummaryQuery, parts: dict[str, PartSummary]) -> Summary:
    entries, warnings = batch.entries.items(), []
    if failed := [label for label, entry in entries if entry.error]:
        warnings.append(batch.failure(failed))
    if doubtful := [label for label, entry in entries if not (entry.error or entry.converged)]:
        message = (
            f"Of {len(entries):,} parts, {len(doubtful):,} did not converge: {listing(doubtful)}."
        )
        remedy = "Each one's own warnings say why."
        warnings.append(Caution(code="parts_unconverged", message=message, remedy=remedy))
    warned = defaultdict(list)  # A part that has converged may still be separated, say.
    for label, entry in entries:
        for code in entry.warnings if entry.converged else ():
            warned[code].append(label)
    for code, labels in warned.items():
        message = f"Of {len(entries):,} parts, {len(labels):,} had this warning: {listing(labels)}."
        warnings.append(Caution(code=code, message=message, remedy="Each one's own says more."))
    return Summary(
        converged=batch.converged,
        warnings=warnings,
        interval=Interval(kind=query.interval, prob=query.prob),
        parameters={},
        shrinkage=[],
        parts=parts,
    )
