import asyncio

from headland.flows.web import cache


def test_the_pinned_key_is_preloaded_after_a_failed_and_an_uncached_load(monkeypatch):
    for name, value_s in {"POLL_INTERVAL_S": 0.01, "PRELOAD_INTERVAL_S": 0.01, "AGE_PER_LOAD_TIME": 1000}.items():
        monkeypatch.setattr(cache, name, value_s)
    load_count, has_loaded = 0, asyncio.Event()

    async def load_value(_):
        nonlocal load_count
        load_count += 1
        if load_count == 1:
            raise OSError("InfluxDB is starting")
        if load_count > 2:
            await asyncio.sleep(2 * cache.MAX_UNCACHED_S)
            has_loaded.set()
        return load_count

    async def get_preloaded_value():
        query_cache = cache.QueryCache(load_value, "live")
        task = asyncio.create_task(query_cache.run())
        await asyncio.wait_for(has_loaded.wait(), 10)
        value, _ = await query_cache.get_value("live")
        task.cancel()
        return value

    assert asyncio.run(get_preloaded_value()) == 3
