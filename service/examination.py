"""Examines an imported file, in a confined process. The API itself never parses such a file."""

from pathlib import Path
from typing import Any

import orjson

from bayesd.schemas.archive import Archive
from bayesd.schemas.errors import BayesdError
from bayesd.schemas.limits import Limits
from bayesd.store import confinement, netcdf

UNREADABLE = "The file is damaged, or is not what GET /jobs/{id}/export gives."


def main(source: str, target: str, limits: str) -> None:
    """Writes the fit anew to `target`, and prints what its row needs; or prints a `refusal`."""
    try:
        confinement.allow_reading(Path(source))
        archive = netcdf.read(Path(source))
        size = Path(source).stat().st_size
        confinement.allow(30 + size / 2e6, 2**32 + 20 * size)
        archive, told = _admitted(archive, Limits.model_validate_json(limits))
    except BayesdError as error:
        told = {"refusal": error.message}
    except netcdf.NotPlain as error:
        told = {"refusal": f"The file {error}, as no exported fit does."}
    except Exception:
        told = {"refusal": UNREADABLE}
    else:
        try:
            netcdf.write(archive, Path(target))
        except OSError as error:
            told = {"errno": error.errno}
    print(orjson.dumps(told).decode())


def _admitted(archive: Archive, limits: Limits) -> tuple[Archive, dict[str, Any]]:
    # These take a second to load, which a file that is refused for its form need not wait for.
    from bayesd.inference.coherence import admitted
    from bayesd.service.submitted import submission_of_stored

    fit = admitted(archive, limits)
    return fit.to_archive(), {
        "submission": submission_of_stored(fit).model_dump(),
        "outcome": fit.outcome({}),
    }
