"""From statements to processes in time: a normal response's errors, or a latent parameter."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import Given, GraphError, Node, Parameter, columns_of
from bayesd.inference.language.syntax import Call, Expression
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.arguments import bind, literal_label
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.building.timing import timeline_for
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Observation, Variable
from bayesd.inference.model.time.errors import SerialErrors, SerialObservation
from bayesd.inference.model.time.history import historic
from bayesd.inference.model.time.lags import defined_rows, lags_under
from bayesd.inference.model.time.latent import LatentProcess
from bayesd.inference.model.time.processes import MOST_ORDER, ONE, ZERO, Process
from bayesd.inference.model.time.state_space import StateSpace
from bayesd.inference.tables.timeline import Timeline

_PLACING = ("time", "series")
OPTIONS = ("ar", "ma", "walk", "order", "start", "slope", *_PLACING)
"""Of an observation."""
_LATENT = {"ARMA": ["sigma", "ar", "ma"], "RandomWalk": ["sigma", "order", "start", "slope"]}

type Options = Mapping[str, Expression]


def _timeline(needs: str, translator: Translator, options: Options, *nodes: Node) -> Timeline:
    """The columns have been settled with the table, so it only remains to see that they are."""
    shared = "series" in options and literal_label(options["series"]) == "false"
    for key in _PLACING[: 2 - shared]:
        if key in options and not translator.scope.column_named(options[key]):
            translator.node(options[key])  # It names a misspelling.
            raise GraphError(f"{key}= takes a column of the data.")
    return timeline_for(needs, translator.scope.table, *nodes, shared=shared)


def _coefficients(translator: Translator, options: Options, key: str) -> tuple[Node, ...]:
    if key not in options:
        return ()
    if (node := translator.node(options[key])).rank > 1 or node.size > MOST_ORDER:
        raise GraphError(f"{key}= takes one number, or a vector of up to {MOST_ORDER}.")
    return tuple(algebra.select(node, k) for k in range(node.size)) if node.rank else (node,)


def _stationary(scale: Node, translator: Translator, options: Options) -> Process:
    process = Process(scale, *(_coefficients(translator, options, key) for key in ("ar", "ma")))
    if not any(node.varies for node in process.ar):
        sd = replace(process, scale=ONE).conditionals[0].sd
        if not np.isfinite(translator.scope.cells(sd)).all():
            raise GraphError("with this ar=, the process is not stationary. Use a random walk.")
    return process


def _walk(scale: Node, translator: Translator, options: Options) -> Process:
    order = translator.integer(options["order"]) if "order" in options else 1
    if order not in (1, 2) or (order == 1 and "slope" in options):
        raise GraphError("a walk has order=1, or order=2 and then perhaps a slope=.")
    keys = ("start", "slope")[:order]
    return Process.walk(
        scale, [translator.node(options[k]) if k in options else scale for k in keys]
    )


def is_process(expression: Expression) -> bool:
    """Whether an expression is the call of a latent process."""
    return isinstance(expression, Call) and expression.function in _LATENT


def process_of(name: str, call: Expression, translator: Translator) -> tuple[Variable, Node]:
    """Returns the variable of a call that `is_process`, and its value in each row.

    Raises `GraphError` if the call is malformed.
    """
    assert isinstance(call, Call)
    given = bind(call, _LATENT[call.function], [*_LATENT[call.function], *_PLACING])
    if "sigma" not in given:
        raise GraphError(f"{call.function} needs sigma, the sd of an innovation.")
    build = _stationary if call.function == "ARMA" else _walk
    process = build(translator.node(given["sigma"]), translator, given)
    if any(node.rows or node.rank for node in process.nodes):
        raise GraphError(f"the arguments of {call.function} are the same in all rows and series.")
    process = replace(process, ar=process.ar or (ZERO,))  # So that all have a `Transport`.
    prior = LatentProcess(_timeline(call.function, translator, given), process)
    checks.check_arguments(prior, translator.scope)
    node = Parameter(name, shape=prior.event, hidden=True)
    charge("draw", node.size)
    return Variable(node, prior), prior.by_row(node, name)


def with_lags_noted(observations: Mapping[str, Observation]) -> dict[str, Observation]:
    """Returns the observations, with those marked whose columns some likelihood reads by a lag."""
    lags = lags_under(node for own in observations.values() for node in own.law.nodes)
    read = {*columns_of(*(lag.source for lag in lags))}
    return {
        name: own if read.isdisjoint(own.columns) else replace(own, is_lagged=True)
        for name, own in observations.items()
    }


def given_the_past(plain: Observation, options: Options, translator: Translator) -> Observation:
    """Returns an observation with the errors that its options ask for.

    Rows in which a lag has no value are conditioned on: later rows read them, but they have no
    likelihood of their own. Raises `GraphError` for options that do not suit the law.
    """
    if options.keys() - set(_PLACING):
        plain = SerialObservation.of(plain, _errors(plain, options, translator))
    elif options:
        _timeline("This", translator, options)
    return conditioned(plain, translator.scope)


def _errors(plain: Observation, options: Options, translator: Translator) -> SerialErrors:
    law, scope, known = plain.law, translator.scope, defined_rows(plain.law.nodes)
    if not (isinstance(law, Distribution) and law.traits.gaussian) or plain.value.rank:
        raise GraphError(
            "only a Normal or a LogNormal takes ar=, ma= or walk=. Under any other, add a latent "
            "process to the mean: u ~ ARMA(sigma, ar=phi), or u ~ RandomWalk(sigma)."
        )
    if plain.stated_weights if plain.present else plain.weights:
        raise GraphError("errors that follow each other take no weights. Use a latent process.")
    centre, sigma = law.nodes
    is_serial, processes = "ar" in options or "ma" in options, []
    if "walk" in options:
        processes.append(_walk(translator.node(options["walk"]), translator, options))
    elif not options.keys().isdisjoint(["order", "start", "slope"]):
        raise GraphError("order=, start= and slope= go with walk=.")
    processes += [_stationary(sigma, translator, options)] if is_serial else []
    system = StateSpace(tuple(processes), ZERO if is_serial else sigma)
    timeline = _timeline("A process in time", translator, options, plain.value, *system.nodes)
    timeline.require_single_rows("a response with serial errors")
    if lags_under(system.nodes):
        raise GraphError("with ar=, ma= or walk=, only the mean may use lag(). Write all by lag().")
    value = apply("log", plain.modelled) if law.traits.of_log else plain.modelled
    present = np.broadcast_to(scope.cells(plain.present) > 0 if plain.present else True, plain.rows)
    present = present if known is None else present & known
    return SerialErrors(timeline, system, centre, apply("-", value, centre), present)


def conditioned[O: Observation](plain: O, scope: Scope) -> O:
    """Returns an observation without the rows in which one of its lags has no value."""
    if not scope.table.time or (mask := defined_rows(plain.law.nodes)) is None:
        return plain
    known = historic(Given((), mask * 1.0, rows=len(mask)), None)
    weights = apply("*", plain.weights or 1, known)
    if not scope.cells(weights).any():
        raise GraphError("no row has all the earlier steps that its lags read.")
    stated = plain.stated_weights if plain.present else plain.weights
    return replace(
        plain,
        weights=weights,
        frequencies=plain.frequencies or not plain.weights,
        present=apply("*", plain.present or 1, known),
        stated_weights=stated,
    )
