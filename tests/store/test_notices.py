import os

from bayesd.store.notices import PipedNotices
from bayesd.store.redis_notices import RedisNotices
from tests.support.servers import eventually
from tests.support.storage import Redis


def assert_all_hear(speaker, listeners, number):
    for listener in listeners:
        eventually(lambda one=listener: speaker.announce(number) or number in one.receive(0.05))


def test_every_listener_hears_and_a_dead_ones_pipe_is_cleared(tmp_path):
    speaker, *listeners = (PipedNotices(tmp_path / "notices") for _ in range(3))
    speaker.announce(1)
    assert [listener.receive(0) for listener in listeners] == [[], []]
    os.mkfifo(tmp_path / "notices" / "dead")
    speaker.announce(2)
    speaker.announce(3)
    assert [listener.receive(1) for listener in listeners] == [[2, 3], [2, 3]]
    assert len(list((tmp_path / "notices").iterdir())) == 2


def test_listeners_hear_again_after_redis_has_been_down():
    with Redis() as server:
        speaker, *listeners = (RedisNotices(server.settings()["broker_url"]) for _ in range(3))
        assert_all_hear(speaker, listeners, 1)
        server.kill()
        speaker.announce(2)
        assert 2 not in listeners[0].receive(0.01)
        server.start()
        assert_all_hear(speaker, listeners, 3)
