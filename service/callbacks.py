"""Posts each job that has ended to its callback, signed as Standard Webhooks prescribes."""

import asyncio
import base64
import hmac
import ssl
import time
from asyncio import to_thread

import httpx

from bayesd.schemas.errors import InputError
from bayesd.schemas.jobs import Delivery
from bayesd.service.context import Context
from bayesd.service.views import job_view
from bayesd.store.callbacks import SECRET_PREFIX
from bayesd.store.jobs import JobRow
from bayesd.store.logs import log, subject
from bayesd.store.settings import Settings

MOST_ATTEMPTS = 20
_LONGEST_PAUSE_SECONDS = 3600
_REPLY_SECONDS = 10
_LOOK_SECONDS = 0.2
_AT_ONCE = 64


def allowed_url(text: str, settings: Settings) -> httpx.URL:
    """The address, as the client that sends to it reads it. Raises `InputError` unless allowed."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    port = {"http": 80, "https": 443}.get(url.scheme) if url.port is None else url.port
    if url.scheme not in ("http", "https") or url.userinfo or not 0 < (port or 0) < 2**16:
        message = "A callback is an http:// or https:// address, with no user or password in it."
        raise InputError(message, ("callback",))
    host = url.raw_host.decode().lower()
    host = f"[{host}]" if ":" in host else host
    if not {host, f"{host}:{port}"} & set(settings.callback_hosts):
        message = f"Callbacks go only to hosts in BAYESD_CALLBACK_HOSTS, and '{host[:200]}'"
        raise InputError(f"{message} with port {port} is not among them.", ("callback",))
    return url


def _signed(secret: str, job: str, content: bytes) -> dict[str, str]:
    key, moment = base64.b64decode(secret.removeprefix(SECRET_PREFIX)), str(int(time.time()))
    digest = hmac.digest(key, f"{job}.{moment}.".encode() + content, "sha256")
    return {
        "Content-Type": "application/json",
        "Webhook-Id": job,
        "Webhook-Timestamp": moment,
        "Webhook-Signature": f"v1,{base64.b64encode(digest).decode()}",
    }


async def deliver_for_ever(context: Context) -> None:
    """Several are sent at once, so that a receiver which is slow holds up no other."""
    sending: set[asyncio.Task[None]] = set()
    # A bare transport follows no redirect, keeps no cookie and takes no proxy from the environment.
    transport = httpx.AsyncHTTPTransport(verify=ssl.create_default_context())
    async with transport, asyncio.TaskGroup() as group:
        while True:
            try:
                room = _AT_ONCE - len(sending)
                claimed = await to_thread(context.callbacks.claim, room, 1.5 * _REPLY_SECONDS)
            except Exception:
                log.exception("The callbacks cannot be read, and will be tried again.")
                claimed = []
            for owner, job in claimed:
                sending.add(task := group.create_task(_deliver(context.of(owner), transport, job)))
                task.add_done_callback(sending.discard)
            await asyncio.sleep(0 if claimed else _LOOK_SECONDS)


async def _deliver(context: Context, transport: httpx.AsyncBaseTransport, job: str) -> None:
    """One attempt. If it is cut short, its claim runs out and it is made again."""
    subject.set({"job": job})
    try:
        if (row := await to_thread(context.jobs.get, job)) is None:
            return
        fault, due_at = await _post(context, transport, row), None
        attempts = Delivery.model_validate(row.callback).attempts + 1
        delivery = Delivery(
            status="failed" if fault else "delivered", attempts=attempts, error=fault
        )
        if fault and attempts < MOST_ATTEMPTS:
            delivery.status = "pending"
            due_at = time.time() + min(2 ** (attempts - 1), _LONGEST_PAUSE_SECONDS)
        await to_thread(context.callbacks.record, job, delivery, due_at)
        subject.set({"job": job, "attempt": attempts, "outcome": delivery.status})
        log.info("Tried a callback.")
    except Exception:
        log.exception("A callback met a fault, and will be tried again.")


async def _post(context: Context, transport: httpx.AsyncBaseTransport, row: JobRow) -> str | None:
    """Why it was not delivered, if it was not. The reply's body is never read."""
    content = job_view(context, row).model_dump_json().encode()
    headers = _signed(await to_thread(context.callbacks.secret, row.owner), row.id, content)
    try:
        url = allowed_url(row.callback_url or "", context.settings)  # The hosts may have changed.
        async with asyncio.timeout(_REPLY_SECONDS):
            request = httpx.Request("POST", url, headers=headers, content=content)
            await (reply := await transport.handle_async_request(request)).aclose()
    except InputError as error:
        return error.message
    except TimeoutError:
        return f"The receiver did not answer in {_REPLY_SECONDS} seconds."
    except (httpx.HTTPError, OSError) as error:
        return f"The receiver could not be reached ({type(error).__name__})."
    return None if reply.is_success else f"The receiver answered {reply.status_code}."
