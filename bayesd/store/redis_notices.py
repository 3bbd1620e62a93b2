"""Notices between machines, by Redis's publish and subscribe."""

import time
from contextlib import suppress

import redis

from bayesd.store.queue import TIMEOUT_SECONDS


class RedisNotices:
    def __init__(self, url: str) -> None:
        self._client = redis.Redis.from_url(
            url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS
        )
        # Channels are common to all of a server's databases, and each service has one of those.
        self._channel = f"bayesd.ended.{self._client.get_connection_kwargs().get('db', 0)}"
        self._listener = self._client.pubsub(ignore_subscribe_messages=True)

    def announce(self, number: int) -> None:
        with suppress(redis.RedisError):
            self._client.publish(self._channel, number)

    def receive(self, seconds: float) -> list[int]:
        try:
            if not self._listener.subscribed:
                self._listener.subscribe(self._channel)
            message = self._listener.get_message(timeout=seconds)
        except redis.RedisError:
            self._listener.reset()
            time.sleep(seconds)
            return []
        return [int(message["data"])] if message else []
