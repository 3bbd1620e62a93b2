"""Files in an S3 bucket. They never change, so a local copy of one is never stale."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain, groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import S3Store

from bayesd.store.files import Files, draft_in, sync
from bayesd.store.integrity import Damage
from bayesd.store.settings import Settings

# A copy that was asked for this lately may be about to be opened.
_IN_USE_SECONDS = 60
_TRIM_SECONDS = 10


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise OSError(f"The bucket cannot be reached ({type(error).__name__}).") from error


def _access(settings: Settings) -> dict[str, Any]:
    """Where the bucket is and who asks. What this leaves out, obstore takes from the platform."""
    region, endpoint = settings.s3_region, settings.s3_endpoint
    options: dict[str, Any] = {}
    if settings.s3_access_key and settings.s3_secret_key:
        # obstore would send another program's token along, and no option unsets it. A credential
        # provider would, but it calls into Python, whose lock obstore holds while it lists.
        for name in ("AWS_SESSION_TOKEN", "AWS_TOKEN"):
            os.environ.pop(name, None)
        options["access_key_id"] = settings.s3_access_key.get_secret_value()
        options["secret_access_key"] = settings.s3_secret_key.get_secret_value()
        region = region or "us-east-1"
        endpoint = endpoint or f"https://s3.{region}.amazonaws.com"
    if region:
        options["region"] = region
    if endpoint:  # Under this name it overrides the variables for S3 and for all services alike.
        options["aws_endpoint_url_s3"] = endpoint
    return options


class Bucket(Files):
    def __init__(self, settings: Settings, prefix: str) -> None:
        assert settings.files_url
        super().__init__(settings.data_dir / "downloads" / prefix)
        self._budget_bytes = settings.download_bytes // 2  # Jobs and datasets have half each.
        self._trimmed_at = 0.0
        url = urlsplit(settings.files_url)  # `S3Store.from_url` refuses the endpoint's option.
        self._store = S3Store(
            url.netloc,
            prefix=f"{unquote(url.path).rstrip('/')}/{prefix}".lstrip("/"),
            **_access(settings),
            client_options={"allow_http": True, "timeout": timedelta(minutes=10)},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=5)},
        )

    def _copy_of(self, folder: str, name: str) -> Path:
        return self._root / f"{folder}.{name}"

    def path(self, folder: str, name: str) -> Path:
        copy = self._copy_of(folder, name)
        try:
            os.utime(copy)
        except FileNotFoundError:
            self._download(f"{folder}/{name}", copy)
        return copy

    def load[T](self, folder: str, name: str, reader: Callable[[Path], T]) -> T:
        """Damage may be the local copy's alone, so the bucket's file is tried too."""
        with suppress(Damage):
            return super().load(folder, name, reader)
        self._download(f"{folder}/{name}", self._copy_of(folder, name))
        return super().load(folder, name, reader)

    def _download(self, key: str, copy: Path) -> None:
        with _as_os_error(), draft_in(self._root) as draft:
            with draft.open("wb") as file:
                file.writelines(self._store.get(key))
            sync(draft)
            draft.rename(copy)
        if time.time() > self._trimmed_at + _TRIM_SECONDS:
            self._trimmed_at = time.time()
            self.trim(time.time() - _IN_USE_SECONDS)

    @contextmanager
    def writing(self, folder: str, name: str) -> Iterator[Path]:
        with draft_in(self._root) as draft:
            yield draft
            with _as_os_error():
                self._store.put(f"{folder}/{name}", draft)

    def names(self, folder: str) -> list[str]:
        with _as_os_error():
            # Unlike `list`, this lets other threads run, such as the one that renews a lease.
            items = self._store.list_with_delimiter(folder)["objects"]
            return [Path(item["path"]).name for item in items]

    def untouched_since(self, moment: float) -> Iterator[tuple[str, list[str]]]:
        with _as_os_error():
            listed = chain.from_iterable(self._store.list(chunk_size=1000))
            for folder, group in groupby(listed, lambda item: item["path"].split("/")[0]):
                items = list(group)
                if all(item["last_modified"].timestamp() < moment for item in items):
                    yield folder, [Path(item["path"]).name for item in items]

    def remove(self, folder: str, name: str) -> None:
        with _as_os_error(), suppress(FileNotFoundError):
            self._store.delete(f"{folder}/{name}")
        self._copy_of(folder, name).unlink(missing_ok=True)

    def remove_all(self, folder: str) -> None:
        for name in self.names(folder):
            self.remove(folder, name)

    def check(self) -> None:
        super().check()
        self.names("check")

    def trim(self, used_before: float) -> None:
        """Drops the local copies that were used longest ago, down to the budget."""
        copies = []
        for path in self._root.iterdir():
            with suppress(FileNotFoundError):
                copies.append((path.stat(), path))
        spent = 0
        for status, path in sorted(copies, key=lambda copy: -copy[0].st_mtime):
            spent += status.st_size
            if spent > self._budget_bytes and status.st_mtime < used_before:
                path.unlink(missing_ok=True)
