"""A fit as a notebook shows it."""

from html import escape
from typing import TYPE_CHECKING

from bayesd.client.errors import Json
from bayesd.client.progress import waiting_for

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = ["mean", "sd", "lower", "upper", "ess_bulk", "r_hat"]
_MOST_ROWS = 30


def verdict(job: Json) -> str:
    if job["status"] == "queued" and (words := waiting_for(job)):
        return f"queued. {words}"
    if job["status"] != "succeeded":
        return str(job["status"])
    return "converged" if job["converged"] else "NOT CONVERGED"


def as_html(job: Json, summary: "pd.DataFrame | None") -> str:
    """The verdict comes first, and all of the user's text is escaped."""
    colour = {True: "#1a7f37", False: "#cf222e", None: "inherit"}[job["converged"]]
    title = f"{job['name'] or job['id']}: {job['size']['rows']:,} rows"
    if job["method"]:
        title += f", {job['size']['draws']:,} draws by {job['method']}"
    lines = [
        f'<p>{escape(title)}; <strong style="color: {colour}">{escape(verdict(job))}</strong></p>'
    ]
    if job["error"]:
        lines.append(f"<p>{escape(job['error']['detail'])}</p>")
    if summary is not None:
        for each in summary.attrs["warnings"]:
            words = escape(f"{each['message']} {each['remedy']}")
            lines.append(f"<p><strong>{escape(each['code'])}</strong>: {words}</p>")
        shown = summary.filter(_SHOWN)
        lines.append(shown.to_html(max_rows=_MOST_ROWS, float_format="{:.4g}".format))
    return "\n".join(lines)
