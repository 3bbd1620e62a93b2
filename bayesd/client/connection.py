"""The client's side of HTTP: retries, waiting, and problems as exceptions."""

import gzip
import random
import time
import uuid
from collections.abc import Mapping
from typing import Any

import httpx

from bayesd.client.cells import as_json, plain, stated
from bayesd.client.errors import AccessDenied, Error, InvalidRequest, Unavailable, error_of

WAIT_SECONDS = 30
"""For which one request asks the service to wait. Proxies commonly give up after 60."""
_PASSING = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30
_WORTH_COMPRESSING = 2**16
# Parquet, xlsx and gzip are compressed already.
_COMPRESSED = (b"PAR1", b"PK\x03\x04", b"\x1f\x8b")


class Connection:
    """Every request that it is given must be safe to repeat, or be sent with `once`."""

    def __init__(
        self, url: str, key: str | None, timeout: float | None, retries: int, compress: bool | None
    ) -> None:
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise ValueError(f"The service's address is no URL: {error}") from None
        if address.scheme not in ("http", "https") or not address.host:
            raise ValueError("The service's address must be like http://HOST:PORT or https://HOST.")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):  # httpx's own message would show it.
            raise AccessDenied("The API key holds characters that no key has.")
        is_local = address.host in ("localhost", "127.0.0.1", "::1")
        self.url = str(address.copy_with(username=None, password=None)).rstrip("/")
        self._retries, self._has_answered = retries, False
        self._compresses = not is_local if compress is None else compress
        headers = {"Accept-Encoding": "gzip" if self._compresses else "identity"}
        self._http = httpx.Client(
            base_url=address,
            headers=headers | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=httpx.Timeout(timeout, connect=5),
            # A proxy is never the way to this machine, and plain HTTP needs no certificates loaded.
            trust_env=not is_local,
            verify=address.scheme == "https",
        )

    def close(self) -> None:
        self._http.close()

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        once: bool = False,
        retries: int | None = None,
    ) -> httpx.Response:
        """Returns a successful reply. With `once`, the service joins the tries into one job."""
        request = self._request(method, path, query or {}, body, once)
        return self._deliver(request, self._retries if retries is None else retries)

    def result(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Mapping[str, Any] | None = None,
    ) -> httpx.Response:
        """Asks until the answer is ready; a repeated request joins the same computation."""
        request = self._request(method, path, {**query, "wait": WAIT_SECONDS}, body, once=False)
        while (reply := self._deliver(request, self._retries)).status_code == 202:
            time.sleep(_pause(reply, 0))
        return reply

    def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Mapping[str, Any] | bytes | None,
        once: bool,
    ) -> httpx.Request:
        headers = {"Idempotency-Key": uuid.uuid4().hex} if once else {}
        if isinstance(body, Mapping):
            body = as_json(body)
            headers["Content-Type"] = "application/json"
        is_large = body and len(body) > _WORTH_COMPRESSING and not body.startswith(_COMPRESSED)
        if body and is_large and self._compresses:
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        params = stated(**plain(query))
        try:
            return self._http.build_request(
                method, path, params=params, content=body, headers=headers
            )
        except httpx.InvalidURL as error:
            raise InvalidRequest(f"The request's address cannot be sent: {error}") from None

    def _deliver(self, request: httpx.Request, retries: int) -> httpx.Response:
        tries = 0
        while True:
            reply, is_last = None, tries >= retries
            try:
                reply = self._http.send(request)
            except httpx.RequestError as error:
                is_absent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                # A service that has answered may be restarting. Another is not worth waiting for.
                if is_last or (is_absent and not self._has_answered):
                    raise self._unreachable(error, is_absent) from None
            else:
                if is_last or reply.status_code not in _PASSING:
                    self._has_answered = True
                    is_done = tries and request.method == "DELETE" and reply.status_code == 404
                    return reply if is_done else self._checked(reply)
            time.sleep(_pause(reply, tries))
            tries += 1

    def _unreachable(self, error: Exception, is_absent: bool) -> Error:
        if is_absent:
            return Unavailable(
                f"No service answers at {self.url} ({error}). "
                "Start one with `bayesd serve`, or name another in BAYESD_URL."
            )
        return Unavailable(
            f"The connection to {self.url} broke ({error}). "
            "A job that had been accepted goes on, and is in the list of jobs."
        )

    def _checked(self, reply: httpx.Response) -> httpx.Response:
        request_id, status = reply.headers.get("x-request-id"), reply.status_code
        if request_id and reply.is_success:
            return reply
        if request_id and reply.headers.get("content-type") == "application/problem+json":
            raise error_of(reply.json(), request_id)
        if status == 413:
            raise InvalidRequest(f"A proxy at {self.url} takes no body so large.", status=status)
        message = f"What answers at {self.url} is no bayesd service (HTTP {status})."
        if reply.next_request:
            message += f" It redirects to {reply.headers['location']}."
        raise Unavailable(message, status=status)


def _pause(reply: httpx.Response | None, tries: int) -> float:
    """As long as the service asks, or twice as long each time; spread, so that clients part."""
    asked = reply.headers.get("retry-after", "") if reply else ""
    seconds = int(asked) if asked.isdecimal() else _FIRST_PAUSE * 2**tries
    return float(min(seconds, _LONGEST_PAUSE)) * random.uniform(1, 1.25)
