"""Counts each caller's requests: in Redis if there is one, else in this process."""

import logging
import math
import time
from importlib.util import find_spec
from typing import TYPE_CHECKING

from teamwright.errors import ConfigError, Problem, RateLimited
from teamwright.rates import Windows, parse_rates
from teamwright.settings import Settings

if TYPE_CHECKING:
    from limits.aio.storage import RedisStorage

logger = logging.getLogger("teamwright")

REDIS_WAIT_SECONDS = 1
REDIS_RETRY_SECONDS = 10


class RateLimit:
    """While Redis is down each process counts alone, so an outage neither stops the service nor lifts the limit."""

    def __init__(self, settings: Settings) -> None:
        self._rates = parse_rates(settings.rate_limit)
        self._own = Windows()
        self._shared: RedisStorage | None = None
        self._shared_from = 0.0
        if settings.redis_url:
            self._connect(settings.redis_url)

    async def count(self, caller: str) -> None:
        if self._shared and time.monotonic() > self._shared_from:
            from limits.errors import StorageError

            try:
                return await self._count(self._shared, caller)
            except StorageError as error:
                if time.monotonic() > self._shared_from:
                    logger.warning("Redis failed, so this process counts requests alone: %s", error.storage_error)
                self._shared_from = time.monotonic() + REDIS_RETRY_SECONDS
        await self._count(self._own, caller)

    async def aclose(self) -> None:
        if self._shared:
            await self._pool.disconnect()

    async def _count(self, counter: "Windows | RedisStorage", caller: str) -> None:
        for rate in self._rates:
            key = f"LIMITER/{caller}/{rate.amount}/{rate.units}/{rate.unit}"
            if await counter.incr(key, rate.seconds) > rate.amount:
                wait = max(1, math.ceil(await counter.get_expiry(key) - time.time()))
                raise RateLimited(f"A caller may send {rate} (RATE_LIMIT). Try again in {wait} s.", wait)

    def _connect(self, url: str) -> None:
        if not find_spec("redis"):
            raise ConfigError([Problem("environment", "REDIS_URL", "needs one more package: pip install redis")])
        from limits.aio.storage import RedisStorage
        from redis.asyncio import BlockingConnectionPool

        waits = dict.fromkeys(("timeout", "socket_timeout", "socket_connect_timeout"), REDIS_WAIT_SECONDS)
        try:
            self._pool = BlockingConnectionPool.from_url(url, **waits)
        except ValueError:
            message = "is not a URL such as redis://HOST:6379/0."
            raise ConfigError([Problem("environment", "REDIS_URL", message)]) from None
        self._shared = RedisStorage(
            url,
            wrap_exceptions=True,
            implementation="redispy",
            key_prefix="teamwright",
            connection_pool=self._pool,  # type: ignore[arg-type]
        )
