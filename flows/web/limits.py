"""Limits on a request's size, and on the rate of each token's requests. docs/reference/web.md lists them."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from .errors import RateLimitError

MAX_BODY_BYTES = 64_000
MAX_UPLOAD_BYTES = 5_000_000  # also once decompressed
MAX_BUCKETS = 100_000


class Rate(NamedTuple):
    label: str
    per_s: float
    burst: int


READ_RATE = Rate("requests", 50, 500)
ACTION_RATE = Rate("actions", 2, 60)
ROUTE_TEST_RATE = Rate("route tests", 0.1, 5)
FARM_UPLOAD_RATE = Rate("uploads", 100, 2_000)  # of a token for one farm; the burst is a week of 5-minute records
FLEET_UPLOAD_RATE = Rate("uploads", 5_000, 10_000)
FAILED_SIGN_IN_RATE = Rate("requests with an invalid credential", 5, 100)  # by client address


class TokenBuckets:
    """A token bucket for each rate and key. The least recently used are evicted, which refills them."""

    def __init__(self) -> None:
        self._buckets: OrderedDict[tuple[Rate, Hashable], tuple[float, float]] = OrderedDict()  # level and its time

    def consume(self, rate: Rate, key: Hashable) -> None:
        now_s = time.monotonic()
        level, time_s = self._buckets.pop((rate, key), (rate.burst, now_s))
        level = min(rate.burst, level + (now_s - time_s) * rate.per_s)
        self._buckets[rate, key] = level - (level >= 1), now_s
        if len(self._buckets) > MAX_BUCKETS:
            self._buckets.popitem(last=False)
        if level < 1:
            raise RateLimitError(f"too many {rate.label}; the limit is {rate.per_s:g} a second")
