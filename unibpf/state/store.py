"""A group's keys in Redis or Valkey: who is active, each map, and a log of the latest rounds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from unibpf.errors import Error
from unibpf.plain import decode, plain
from unibpf.state.scan import Changes

_VERSION = 1
_KEPT_ROUNDS = 100

Round = tuple[int, ...]
"""Its id in the log. It starts with the store's clock, so it grows even if the store loses all."""


class Passing(Error):
    """A failure that another try may not have."""


class Head(NamedTuple):
    active: str
    """The replica that may publish, if any."""
    term: int
    """When that was decided, in microseconds of the store's clock."""
    source: str
    """The boot and the extension that the maps are from."""
    layout: str
    latest: Round
    written: int
    """The term in which that round was published."""


def check_name(name: str) -> str:
    if not (isinstance(name, str) and name and name.isprintable()):
        raise Error(f"the name of a replica or a group is printable text, not {name!r}")
    return name


def _round(name: bytes) -> Round:
    return tuple(map(int, name.split(b"-")))


class Store:
    def __init__(self, url: str, group: str, timeout: float) -> None:
        try:
            self._redis: Any = redis.Redis.from_url(
                url,
                socket_timeout=timeout,
                socket_connect_timeout=timeout,
                retry=Retry(NoBackoff(), 0),  # the next round is the retry
                protocol=2,
            )
        except (ValueError, TypeError, AttributeError):  # the URL may hold a password
            raise Error("a store is redis://HOST, rediss://HOST or unix:///SOCKET") from None
        self.group = check_name(group)
        self._prefix = f"unibpf:{_VERSION}:{quote(group)}"
        self._head, self._log = f"{self._prefix}:head", f"{self._prefix}:log"

    @contextmanager
    def _talking(self) -> Iterator[Any]:
        try:
            with self._redis.pipeline() as transaction:
                yield transaction
        except redis.WatchError:
            raise Passing("the store or the active replica changed during a round") from None
        except (redis.RedisError, OSError) as error:
            away = isinstance(error, redis.ConnectionError | redis.TimeoutError | OSError)
            kind = Passing if away and not isinstance(error, redis.AuthenticationError) else Error
            raise kind(f"the store has failed: {error}") from None
        except (ValueError, TypeError) as error:
            raise Error(f"the store or its URL is malformed: {error}") from None

    def _key(self, name: str) -> str:
        return f"{self._prefix}:map:{name}"

    def head(self) -> Head:
        with self._talking() as each:
            return self._read_head(
                *each.hgetall(self._head).xrevrange(self._log, count=1).execute()
            )

    @staticmethod
    def _read_head(fields: dict[bytes, bytes], last: list[Any]) -> Head:
        active, source, layout = (
            plain(decode(fields.get(name, b""))) for name in (b"active", b"source", b"layout")
        )
        latest = _round(last[0][0]) if last else ()
        term, written = (int(fields.get(name, 0)) for name in (b"term", b"written"))
        return Head(active, term, source, layout, latest, written)

    def _lease(self, name: str) -> str:
        return f"{self._prefix}:replica:{name}"

    def claim(self, name: str, holder: str, seconds: float) -> bool:
        """Takes or renews a name, unless another holder has it."""
        key, span = self._lease(name), round(seconds * 1000)
        with self._talking() as each:
            if each.set(key, holder, nx=True, px=span).get(key).execute()[1] != holder.encode():
                return False
            return bool(self._redis.pexpire(key, span))

    def is_held(self, name: str) -> bool:
        with self._talking():
            return bool(self._redis.exists(self._lease(name)))

    def release(self, name: str, holder: str) -> None:
        with self._talking() as each:
            each.watch(key := self._lease(name))
            if each.get(key) == holder.encode():
                each.multi()
                each.delete(key).execute()

    def promote(self, name: str) -> None:
        with self._talking() as each:
            seconds, micro = self._redis.time()
            term = seconds * 10**6 + micro
            each.hset(self._head, mapping={"active": check_name(name), "term": term}).execute()

    def remind(self, name: str, term: int) -> None:
        """Of a promotion that it has lost, unless there has been a later one."""
        with self._talking() as each:
            each.watch(self._head)
            if int(each.hget(self._head, "term") or 0) < term:
                each.multi()
                each.hset(self._head, mapping={"active": name, "term": term}).execute()

    def publish(
        self, seen: Head, source: str, layout: str, changes: Mapping[str, Changes], *, whole: bool
    ) -> Round:
        """One round in one transaction, and only if the head is still as it was `seen`."""
        with self._talking() as each:
            each.watch(self._head, self._log)
            now = self._read_head(each.hgetall(self._head), each.xrevrange(self._log, count=1))
            if now != seen:
                raise redis.WatchError
            each.multi()
            record = {"round": b""}
            for name, entries in changes.items():
                gone = [key for key, value in entries.items() if value is None]
                stored = {key: value for key, value in entries.items() if value is not None}
                if whole:
                    each.unlink(self._key(name))
                else:
                    record[f"-{name}"] = b"".join(gone)
                    record[f"+{name}"] = b"".join(map(b"".join, stored.items()))
                if gone:
                    each.hdel(self._key(name), *gone)
                if stored:
                    each.hset(self._key(name), mapping=stored)
            each.hset(
                self._head, mapping={"source": source, "layout": layout, "written": seen.term}
            )
            # After a whole copy no earlier round is left, so a standby reads the maps themselves.
            each.xadd(self._log, record, maxlen=1 if whole else _KEPT_ROUNDS, approximate=False)
            return _round(each.execute()[-1])

    def rounds_after(self, known: Round) -> list[tuple[Round, dict[str, bytes]]] | None:
        """Each has the keys that are gone under -MAP, and entries under +MAP. None if the log no
        longer goes back that far."""
        with self._talking() as each:
            (rows,) = each.xrange(self._log, "-".join(map(str, known))).execute()
            rounds = [
                (_round(name), {decode(field): data for field, data in record.items()})
                for name, record in rows
            ]
        return rounds[1:] if rounds and rounds[0][0] == known else None

    def contents(self, names: list[str]) -> tuple[Head, dict[str, dict[bytes, bytes]]]:
        with self._talking() as each:
            each.hgetall(self._head).xrevrange(self._log, count=1)
            for name in names:
                each.hgetall(self._key(name))
            fields, last, *maps = each.execute()
            return self._read_head(fields, last), dict(zip(names, maps, strict=True))

    def close(self) -> None:
        self._redis.close()
