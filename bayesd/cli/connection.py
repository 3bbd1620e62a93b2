"""The command line's side of the HTTP API."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import click
import httpx

from bayesd.cli.addresses import Pairs, address
from bayesd.cli.outcomes import UNFINISHED, Refused, Unreachable, printable

_WAIT_SECONDS = "30"
# The service's messages speak of its own fields, which are options here.
_HINTS = {
    r"\b(dates|decimal|delimiter|encoding|footer|header|na|number|sheet|skip|text|totals)=": (
        "Give such an option as --read NAME=VALUE."
    ),
    '"missing": "drop"': "Here, that is --missing drop.",
    '"levels":': "Here, that is --levels COLUMN=FIRST,SECOND,...",
}


class Connection:
    def __init__(self, url: str, key: str | None) -> None:
        self.url = httpx.URL(url if "://" in url else f"http://{url}")
        self._http = httpx.Client(
            base_url=self.url,
            headers={b"Authorization": f"Bearer {key.strip()}".encode()} if key else {},
            # Checking a large table takes as long as it takes; only connecting has a deadline.
            timeout=httpx.Timeout(None, connect=5),
            # A proxy is never the way to this machine, and plain HTTP needs no certificates loaded.
            trust_env=self.url.host not in ("localhost", "127.0.0.1", "::1"),
            verify=self.url.scheme == "https",
        )

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        with self._reaching():
            return _checked(self._http.request(method, path, **request))

    def result(self, path: str, body: object = None, query: Pairs = ()) -> httpx.Response:
        """Asks until the answer is ready; a repeated request joins the same computation."""
        method, query = "GET" if body is None else "POST", [*query, ("wait", _WAIT_SECONDS)]
        while (reply := self.send(method, path, json=body, params=query)).status_code == 202:
            time.sleep(float(reply.headers.get("Retry-After", 1)))
        return reply

    @contextmanager
    def uploaded(self, file: BinaryIO, options: Pairs) -> Iterator[dict[str, str]]:
        """The field that names the table in a request. It is deleted afterwards."""
        options = [*options, ("temporary", "true")]
        reply = self.send("POST", "/datasets", content=file.read(), params=options).json()
        dataset = reply["id"]
        for column in (column for column in reply["columns"] if column["note"]):
            click.secho(printable(f"{column['name']}: {column['note']}"), fg="yellow", err=True)
        try:
            yield {"dataset": dataset}
        finally:
            with suppress(Refused):  # The service deletes it in time.
                self.send("DELETE", f"/datasets/{dataset}")

    def follow(self, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The job after each change, until it has ended."""
        while job["status"] in UNFINISHED:
            with self._reaching(), self._http.stream("GET", address(job["id"], "/events")) as reply:
                for line in _checked(reply).iter_lines():
                    if line.startswith("data:"):
                        yield (job := json.loads(line.removeprefix("data:")))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        shown = self.url.copy_with(username=None, password=None)
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
            raise Unreachable(
                f"No service answers at {shown} ({error}).",
                "Start one with `bayesd serve`, or name another with --url or BAYESD_URL.",
            ) from None
        except httpx.LocalProtocolError:  # Its message would show the key.
            raise Refused("BAYESD_API_KEY holds characters that no key has.") from None
        except httpx.TransportError as error:
            raise Unreachable(
                f"The connection to {shown} broke ({error}).",
                "A job that had been accepted goes on: see `bayesd jobs`.",
            ) from None


def _checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_success and "x-request-id" in reply.headers:
        return reply
    if reply.headers.get("content-type") != "application/problem+json":
        raise Unreachable(f"What answers there is no bayesd service (HTTP {reply.status_code}).")
    reply.read()
    messages = [fault["message"] for fault in reply.json()["errors"]]
    if reply.status_code == 401:
        messages.append("Put the key in the variable BAYESD_API_KEY.")
    messages += [hint for sign, hint in _HINTS.items() if re.search(sign, messages[0])]
    raise (Unreachable if reply.status_code in (429, 503) else Refused)(*messages)
