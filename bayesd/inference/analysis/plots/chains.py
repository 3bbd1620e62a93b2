"""Plots of how the sampler did."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesd.inference.analysis.plots.canvas import (
    COLOURS,
    GREY,
    INK,
    RED,
    Sheet,
    array_stats,
    arviz,
    number,
    r_hat_words,
)
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.curves import marginal, without_heights
from bayesd.inference.arrays import Array
from bayesd.schemas.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRACE_POINTS = 1000
_RANK_POINTS = 100
_LAGS = 50
_FEWEST_DRAWS = 8


def _shown_chains(context: PlotContext) -> tuple[int, list[str]]:
    chains, most = context.view.posterior.chains, len(COLOURS)
    return min(chains, most), [f"Shows the first {most} of {chains} chains."] * (chains > most)


def _require_length(context: PlotContext) -> int:
    length: int = context.view.posterior.matrix.shape[2]
    if length < _FEWEST_DRAWS:
        message = f"This plot needs {_FEWEST_DRAWS} draws in each chain; the fit has {length}."
        raise InputError(message)
    return length


def _extremes(chain: Array) -> tuple[Array, Array]:
    """A long chain by the least and greatest of each stretch, which looks the same."""
    if len(chain) <= 2 * _TRACE_POINTS:
        return np.arange(len(chain)), chain
    starts = np.arange(0, len(chain), 2 * len(chain) // _TRACE_POINTS)
    ends = [np.fmin.reduceat(chain, starts), np.fmax.reduceat(chain, starts)]
    return np.repeat(starts, 2), np.column_stack(ends).ravel()


def _mixing_words(context: PlotContext, place: int) -> str:
    mixing = context.view.posterior.mixing
    figures = {
        "R-hat": r_hat_words(mixing.r_hat[place]),
        "ESS": number(mixing.ess_bulk[place], 10),
    }
    return ", ".join(f"{name} {words}" for name, words in figures.items() if words != "n/a")


@plot("Each chain's density, and its draws in order.", "vars", "ref", styles=("kde", "hist"))
def trace(context: PlotContext) -> Sheet:
    """Draws each chain's density beside its draws in order, with any divergences."""
    (places, left_out), (chains, more) = context.leading(6), _shown_chains(context)
    height = 2.4 if len(places) == 1 else 1.45
    sheet = Sheet.grid("Trace", 2 * len(places), 2, height, width_ratios=(1, 2))
    sheet.notes = ["Chains that agree lie on top of one another, with no drift.", *left_out, *more]
    sheet.left, sheet.gaps = 0.35, (0.85, 0.6)
    diverged = np.nonzero(context.view.sample_stats.get("diverging", np.zeros((1, 1))))[1]
    for place, shape, path in zip(places, sheet.panels[::2], sheet.panels[1::2], strict=True):
        for which, chain in enumerate(context.view.posterior.matrix[place, :chains]):
            colour = COLOURS[which]
            line = marginal(shape, chain, colour, context.query.style, filled=False)
            sheet.legend[f"chain {which}"] = line
            thickness = 0.5 if len(chain) > 300 else 1.2
            path.plot(*_extremes(chain), color=colour, linewidth=thickness, alpha=0.6)
        if len(diverged):
            sheet.legend["divergence"] = _rug(path, np.unique(diverged))
        context.mark(sheet, shape, place)
        context.mark(sheet, path, place, upright=False)
        without_heights(shape)
        shape.set_title(context.name(place))
        path.set_title(_mixing_words(context, place), loc="right", size=9, color=GREY)
        path.margins(x=0)
    sheet.panels[-1].set_xlabel("draw")
    return sheet


def _rug(panel: "Axes", at: Array) -> object:
    at = at[:: math.ceil(len(at) / _TRACE_POINTS)]
    return panel.plot(
        at, np.full(len(at), 0.04), "|", color=INK, transform=panel.get_xaxis_transform()
    )[0]


def rank_excess(chains: Array) -> tuple[Array, Array]:
    """Returns fractional ranks, and each chain's ECDF less the pooled one at those ranks."""
    levels = np.linspace(0, 1, _RANK_POINTS + 1)
    cuts = np.quantile(chains, levels[1:], method="lower")
    shares = np.stack([np.searchsorted(np.sort(chain), cuts, "right") for chain in chains])
    shares = np.pad(shares / chains.shape[1], [(0, 0), (1, 0)])
    return levels, shares - shares.mean(axis=0)


@plot("Whether the chains cover the same ranks.", "vars")
def rank(context: PlotContext) -> Sheet:
    """Draws each chain's rank ECDF less the pooled one. Raises `InputError` for a single chain."""
    posterior, length = context.view.posterior, _require_length(context)
    if posterior.chains == 1:
        raise InputError("A rank plot sets chains against one another, and this fit has only one.")
    (places, left_out), (chains, more) = context.leading(9), _shown_chains(context)
    sheet = Sheet.wrapped("Ranks by chain", len(places))
    sheet.notes = [
        "Each chain's share of draws up to a rank, less that of all chains. Independent draws "
        "seldom leave the band; chains that disagree arch far out of it.",
        *left_out,
        *more,
    ]
    sheet.gaps = (0.75, 0.65)
    # 99% for all chains together, if a chain's ranks count as ten separate tests.
    reach = -special.ndtri(0.005 / (10 * chains)) * math.sqrt((1 - 1 / posterior.chains) / length)
    for place, panel in zip(places, sheet.panels, strict=True):
        levels, excess = rank_excess(posterior.matrix[place])
        band = reach * np.sqrt(levels * (1 - levels))
        panel.fill_between(levels, -band, band, color=GREY, alpha=0.18, linewidth=0)
        for which, line in enumerate(excess[:chains]):
            [sheet.legend[f"chain {which}"]] = panel.plot(levels, line, color=COLOURS[which], lw=1)
        panel.set(title=context.name(place, 26), xlim=(0, 1), xticks=(0, 0.5, 1))
    _label_last_row(sheet, "fractional rank")
    return sheet


def _label_last_row(sheet: Sheet, label: str) -> None:
    for panel in sheet.panels[-Sheet.wrapping(len(sheet.panels))[0] :]:
        panel.set_xlabel(label)
        panel.tick_params(labelbottom=True)


@plot("How much each draw resembles those before it.", "vars")
def autocorr(context: PlotContext) -> Sheet:
    """Draws each chain's autocorrelation by lag. Raises `InputError` for very short chains."""
    length = _require_length(context)
    (places, left_out), (chains, more) = context.leading(6), _shown_chains(context)
    draws = context.view.posterior.matrix[places, :chains]
    # Far enough to see the slowest of them die away.
    lasting = (array_stats().autocorr(draws).mean(axis=1) > 0.1).cumprod(axis=1).sum(axis=1)
    lags = int(min(max(_LAGS, 2 * lasting.max()), length // 2, 1000))
    columns, height = Sheet.wrapping(len(places))
    collection = arviz().plot_autocorr(
        arviz().from_dict({"posterior": {f"p{k}": own for k, own in enumerate(draws)}}),
        max_lag=lags,
        backend="matplotlib",
        col_wrap=columns,
        color=list(COLOURS[:chains]),
        # ArviZ's band is for a chain as short as the lags shown.
        visuals=dict.fromkeys(("credible_interval", "ref_line", "title", "xlabel"), False),
    )
    sheet = Sheet.of_arviz("Autocorrelation", collection, height * math.ceil(len(places) / columns))
    sheet.notes = ["Independent draws fall into the band at once.", *left_out, *more]
    noise = 1.96 / math.sqrt(length)
    for place, panel in zip(places, sheet.panels, strict=False):
        sheet.legend = {f"chain {which}": line for which, line in enumerate(panel.lines)}
        panel.axhspan(-noise, noise, color=GREY, alpha=0.25, linewidth=0)
        panel.set_title(context.name(place, 26))
        panel.locator_params(nbins=4)
    _label_last_row(sheet, "lag")
    return sheet


@plot("Whether NUTS moves freely between energy levels.")
def energy(context: PlotContext) -> Sheet:
    """Draws the BFMI and the marginal and transition energies. Raises `InputError` without NUTS."""
    view = context.view
    if "energy" not in view.sample_stats:
        raise InputError(
            f"Only NUTS has an energy, and this fit used the method '{view.method}'. "
            "See the trace and rank plots."
        )
    _require_length(context)
    tree = arviz().from_dict({"sample_stats": {"energy": view.sample_stats["energy"]}})
    collection = arviz().plot_energy(
        tree,
        backend="matplotlib",
        color=list(COLOURS[:2]),
        visuals={"legend": False, "ref_line": {"color": RED}},
    )
    sheet = Sheet.of_arviz("Energy", collection, 3)
    sheet.notes = [
        "Transitions much narrower than the marginal energy, or a BFMI under 0.3, mean that the "
        "sampler explores the tails slowly."
    ]
    by_chain, densities = sheet.panels
    by_chain.locator_params(axis="y", integer=True, min_n_ticks=1)
    densities.set_xlabel("energy, centred")
    sheet.legend = dict(zip(("marginal", "transition"), densities.lines, strict=False))
    return sheet
