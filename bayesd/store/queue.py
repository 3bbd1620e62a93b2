"""The Celery app. A message only wakes a worker, which then takes the job whose turn it is."""

import ssl
import uuid
from collections.abc import Callable, Iterable

from celery import Celery
from kombu.exceptions import KombuError

from bayesd.store.jobs import QUEUES, JobRow, Queue
from bayesd.store.logs import log
from bayesd.store.settings import Settings

TASK = "bayesd.run"
TIMEOUT_SECONDS = 2


def celery_app(settings: Settings, has_room: Callable[[], bool] = lambda: True) -> Celery:
    """A worker takes a message only if it can start on it, so that no job waits behind another."""
    app = Celery("bayesd", fixups=[])
    app.conf.update(
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        broker_connection_max_retries=None,
        broker_connection_timeout=TIMEOUT_SECONDS,
    )
    if settings.broker_url:
        app.conf.update(
            broker_url=settings.broker_url,
            worker_prefetch_multiplier=1,
            worker_disable_prefetch=True,
            broker_transport_options={
                "socket_timeout": TIMEOUT_SECONDS,
                "socket_connect_timeout": TIMEOUT_SECONDS,
                "max_retries": 0,
            },
        )
    else:
        app.conf.update(
            broker_url="memory://localhost",
            # `has_room` is the only gate. Celery's counts acknowledgements, which on a polled
            # transport it sends up to two seconds late.
            worker_prefetch_multiplier=0,
            broker_transport="bayesd.store.sqlite_broker:Transport",
            broker_transport_options={
                "path": str(settings.data_dir / "broker.sqlite"),
                "has_room": has_room,
            },
        )
    return app


def publish(app: Celery, rows: Iterable[JobRow]) -> bool:
    """Whether the broker took the messages. If not, the reaper will send them later."""
    return wake(app, [row.queue for row in rows])


def rehearse_publishing(app: Celery) -> None:
    """Sends messages for no job, so that no job pays for the first use of the connection."""
    wake(app, QUEUES)


def wake(app: Celery, queues: Iterable[Queue]) -> bool:
    """Sends each a message, whose one argument is a ticket that no other message has."""
    try:
        for queue in queues:
            ticket = str(uuid.uuid4())
            # Neither broker needs its queues declared, and Celery would do so each time.
            app.send_task(
                TASK, (ticket,), task_id=ticket, queue=queue, declare=[], argsrepr="", kwargsrepr=""
            )
    except (KombuError, OSError) as error:
        log.warning("%s", _explain(error))
        return False
    return True


def broker_fault(app: Celery) -> str | None:
    """Why the broker cannot be used now, or None if it can."""
    with app.connection_for_write() as connection:
        try:
            connection.ensure_connection(max_retries=0).default_channel._size("quick")
        except (KombuError, *connection.connection_errors) as error:
            return _explain(error)
    return None


def _explain(error: BaseException) -> str:
    """Names the cause, but no address or password, as anyone may read `/ready`."""
    if isinstance(error, ssl.SSLCertVerificationError):
        reason = error.verify_message.partition(",")[0]  # A host's name may follow.
        return (
            f"The broker's certificate is not trusted ({reason}). BAYESD_BROKER_URL must name a "
            "host that it is valid for, and a private authority by ssl_ca_certs=FILE."
        )
    if isinstance(error, ssl.SSLError):
        return f"TLS with the broker failed ({error.reason or type(error).__name__})."
    if type(error).__name__ == "AuthenticationError":  # Without Redis, its client is not loaded.
        return "The broker refused the user or password in BAYESD_BROKER_URL."
    if cause := error.__cause__ or error.__context__:
        return _explain(cause)
    return f"The broker cannot be reached ({type(error).__name__})."
