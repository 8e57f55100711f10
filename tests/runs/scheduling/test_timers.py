import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager

import pytest
from sqlalchemy import event

from teamwright.runs.scheduling.timers import Kind, Timers
from teamwright.store.engine import resolve_url
from teamwright.store.records import Due
from teamwright.store.store import Store
from teamwright.testing import call, say
from tests.support.configs import agent
from tests.support.teams import reconfigure, serve, until

pytest_plugins = ["tests.support.databases"]
pytestmark = pytest.mark.anyio


@asynccontextmanager
async def process(url, root, **kinds):
    store = Store(resolve_url(url, root))
    timers = Timers(store.due)
    timers.kinds.update(kinds)
    loop = asyncio.create_task(timers.run())
    try:
        async with asyncio.timeout(30):
            yield store
    finally:
        loop.cancel()
        await asyncio.wait([loop])
        await store.database.aclose()


async def emptied(store, kind):
    while await store.due.earliest((kind,)):
        await asyncio.sleep(0.02)


async def test_two_processes_do_each_piece_once_and_none_early(database_url, tmp_path):
    done = Counter()

    async def do(item):
        done[item.key, time.time() >= item.body] += 1

    kind = Kind(do, hold_seconds=60, at_once=7)
    async with process(database_url, tmp_path, a=kind) as store, process(database_url, tmp_path, a=kind):
        times = [time.time() + number / 50 for number in range(60)]
        await store.due.add(*(Due("a", str(at), at, at) for at in times), Due("other", "x", 0))
        await emptied(store, "a")
        assert done == {(str(at), True): 1 for at in times}
        assert await store.due.earliest(("other",)) == {"other": 0}


async def test_work_comes_again_after_an_error_or_when_it_says_and_a_stuck_kind_holds_up_no_other(tmp_path):
    tries = []

    async def do(item):
        tries.append(item.tries)
        if item.tries == 1:
            raise ValueError("no")
        return time.time() if item.tries == 2 else None

    stuck = Kind(lambda item: asyncio.Event().wait(), at_once=1)
    async with process("sqlite:///runs.sqlite", tmp_path, stuck=stuck, a=Kind(do, hold_seconds=0.5)) as store:
        await store.due.add(Due("stuck", "1", 0), Due("stuck", "2", 0), Due("a", "x", 0))
        await emptied(store, "a")
    assert tries[:3] == [1, 2, 3]


async def test_looking_for_work_reads_only_an_index(tmp_path):
    async with process("sqlite:///runs.sqlite", tmp_path) as store:
        seen = []
        event.listen(store.database.engine, "before_cursor_execute", lambda *call: seen.append(call[2:4]))
        await store.due.earliest(("a", "b"))
        [(sql, values)] = seen
        plan = await store.database.read(lambda c: c.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all())
    assert sum("SEARCH tw_due USING COVERING INDEX tw_due_time" in step[-1] for step in plan) == 2


@pytest.mark.parametrize(("stored", "looks"), [([], [("a",)]), ([Due("a", "later", time.time() + 3600)], [("a",)] * 3)])
async def test_a_rare_kind_is_looked_for_again_only_while_there_is_some(tmp_path, stored, looks):
    store = Store(resolve_url("sqlite:///db.sqlite", tmp_path))
    await store.due.add(*stored)
    timers, asked, earliest = Timers(store.due), [], store.due.earliest
    store.due.earliest = lambda kinds, only_own: asked.append(kinds) or earliest(kinds, only_own)
    timers.kinds["a"] = Kind(None, rare=True)
    for _ in range(3):
        await timers.finish()
    assert asked == looks
    timers.look_now()
    await timers.finish()
    assert asked == [*looks, ("a",)]
    await store.database.aclose()


def test_an_expiry_is_not_put_off_by_a_reload_that_removes_its_rule(tmp_path, monkeypatch):
    monkeypatch.setattr("teamwright.runs.scheduling.timers.RARE_POLL_SECONDS", 3600)
    nodes, script = [agent("a", tools=["pay"])], {"a": [call("pay", amount=1), say("Too late.")]}
    with serve(tmp_path, nodes, script, {"pay": {"approval": {"expires_seconds": 1.2}}}) as team:
        run = team.ask("a", "hi")["run"]
        reconfigure(team, tmp_path, nodes)
        until(lambda: team.http.get(f"/api/runs/{run['id']}").json()["run"]["status"] == "completed", seconds=15)
