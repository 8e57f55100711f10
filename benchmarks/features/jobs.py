"""What is asked of each feature. A job times its own work, and raises if the result is wrong."""

import asyncio
import hmac
import io
import json
import time
import zipfile
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.client import events
from benchmarks.features.interfaces import CommandLine, Http, Interface, Python, Turn, new_id
from benchmarks.features.script import SUMMARY, Script
from benchmarks.team import SUPERVISOR
from benchmarks.ticket import SENTENCE

Job = Callable[[Any, int], Awaitable[None]]
SHIPPED, HOOK_SECRET = "has shipped", "hook-secret"
OOXML = "http://schemas.openxmlformats.org"
SCHEDULED = Script(id="scheduled")


def check(via: Interface, found: object, wanted: object) -> None:
    if not (wanted in found if isinstance(found, str) and isinstance(wanted, str) else found == wanted):
        raise via.client.failure(f"got {found!r:.1000} in place of {wanted!r:.100}")


async def until(via: Interface, look: Callable[[], Awaitable[Any]], what: str, every: float = 0.05) -> Any:
    deadline = time.monotonic() + 30
    while not (found := await look()):
        if time.monotonic() > deadline:
            raise via.client.failure(f"waited 30 s for {what}")
        await asyncio.sleep(every)
    return found


def asks(script: Callable[[int], Script], reply: str = "") -> Job:
    """With `reply`, the user sends that after each call."""

    async def job(via: Interface, size: int) -> None:
        asked = script(size)
        async with via.timed():
            check(via, await via.talk([asked.message, *[reply] * size * bool(reply)]), asked.answer)

    return job


def calls(tool: str, size: int, together: bool = False) -> Script:
    return Script([(tool, {"key": "$N"})], SHIPPED, times=size, repeat=size, together=together)


async def outcome(via: Http | Python, run_id: str) -> str:
    """Follows a run to its end."""

    async def output() -> Any:
        if isinstance(via, Python):
            reply: Any = await via.runtime.wait(run_id, caller=via.caller)
        else:
            url = f"{via.client.server.url}/api/runs/{run_id}/events"
            async with via.client.session.get(url) as response:
                reply = [event async for event in events(response)][-1]["result"]
        return reply.get("output") or reply.get("error")

    return str(await until(via, output, "a run to end"))


async def start(via: Http | Python, script: Script) -> Any:
    """The run, once it has ended or paused."""
    if isinstance(via, Python):
        return (await via.runtime.ask(SUPERVISOR, script.message, caller=via.caller))["run"]
    return (await via.send(Turn(new_id(), script.message, [], [], False)))["run"]


async def as_end_user(via: Http | Python, size: int) -> None:
    asked, headers = Script([("own_order", {})], f"Order 17 {SHIPPED}", size, size), via.client.session.headers
    key = headers["Authorization"]
    if isinstance(via, Python):
        via.caller = "user:shop:17"
    else:
        headers["Authorization"] = "Bearer " + (await via.call("POST", "/api/tokens", {"user": {"id": "17"}}))["token"]
    async with via.timed():
        check(via, await via.talk([asked.message]), asked.answer)
    headers["Authorization"] = key


async def graph_steps(via: Interface, size: int) -> None:
    async with via.timed():
        check(via, await via.talk([str(size)]), f"Took {size} steps.")


async def sleeps(via: Http | Python | CommandLine, size: int) -> None:
    asked = Script([("wait", {"seconds": 0.02})], "The wait is over", times=size, repeat=size)
    async with via.timed():
        if isinstance(via, CommandLine):
            return check(via, await via.talk([asked.message]), asked.answer)
        run = await start(via, asked)
        await asyncio.sleep(size * 0.04)
        check(via, await outcome(via, run["id"]), asked.answer)


async def approves(via: Http | Python | CommandLine, size: int) -> None:
    """Each call is found in the inbox and decided by itself. AG-UI sends all its decisions at once."""
    asked = calls("refund", size, together=True)
    async with via.timed():
        if isinstance(via, CommandLine):
            return check(via, await via.talk([asked.message, *["yes"] * size]), asked.answer)
        if isinstance(via, Http) and via.stream:
            return check(via, await _resumed(via, asked), asked.answer)
        run = await start(via, asked)
        while waiting := await _inbox(via):
            for approval in waiting:
                await _approve(via, run["id"], approval["id"])
        check(via, await outcome(via, run["id"]), asked.answer)


async def _inbox(via: Http | Python) -> Any:
    page = via.runtime.approvals(caller=via.caller) if isinstance(via, Python) else via.call("GET", "/api/approvals")
    return (await page)["approvals"]


async def _approve(via: Http | Python, run_id: str, approval_id: str) -> None:
    """It waits until the run has paused again, as it will have before a person decides the next."""
    if isinstance(via, Python):
        await via.runtime.decide(run_id, approval_id, "approve", caller=via.caller)
        await via.runtime.wait(run_id, caller=via.caller)
        return

    async def paused() -> bool:
        await asyncio.sleep(0.01)
        return (await via.call("GET", f"/api/runs/{run_id}"))["run"]["status"] not in ("queued", "running")

    await via.call("POST", f"/api/runs/{run_id}/approvals/{approval_id}", {"decision": "approve"})
    await until(via, paused, "a run to pause", every=0)


async def _resumed(via: Http, asked: Script) -> str:
    turn = Turn(new_id(), asked.message, [], [], True)
    interrupts = (await via.send(turn))["events"][-1]["outcome"]["interrupts"]
    resume = [{"interruptId": one["id"], "status": "resolved", "payload": True} for one in interrupts]
    async with via.client.post(via.protocol.path, {**via.body(turn), "resume": resume}) as response:
        return via.answer({"events": [event async for event in events(response)]})


async def long_thread(via: Interface, size: int) -> None:
    scripts = [*(Script() for _ in range(size - 1)), Script(expect=SUMMARY)]
    async with via.timed():
        check(via, await via.talk([script.message for script in scripts]), scripts[-1].answer)


async def branch(via: Http, size: int) -> None:
    earlier: list[Any] = []
    for script in (scripts := [Script(words=20) for _ in range(size)]):
        earlier.append(("", await via.send(Turn("", script.message, [], earlier, False))))
    asked = Script(expect=scripts[0].answer)
    async with via.timed():
        check(via, via.answer(await via.send(Turn("", asked.message, [], earlier[:-1], False))), asked.answer)


def _docx(lines: list[str]) -> bytes:
    body = "".join(f"<p><r><t>{line}</t></r></p>" for line in lines)
    main = f'<Relationship Id="1" Type="{OOXML}/officeDocument/2006/relationships/officeDocument" Target="word/a.xml"/>'
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as docx:
        docx.writestr(
            "_rels/.rels", f'<Relationships xmlns="{OOXML}/package/2006/relationships">{main}</Relationships>'
        )
        docx.writestr(
            "word/a.xml", f'<document xmlns="{OOXML}/wordprocessingml/2006/main"><body>{body}</body></document>'
        )
    return file.getvalue()


def attaches(name: str) -> Job:
    async def job(via: Interface, size: int) -> None:
        # A file that was sent before is not read again.
        lines = [new_id(), *[SENTENCE] * (size * 1000 // len(SENTENCE)), f"The walrus {SHIPPED}."]
        path = via.client.server.folder / "data" / name
        path.write_bytes(_docx(lines) if path.suffix == ".docx" else "\n".join(lines).encode())
        asked = Script([("read_file", {"name": name, "query": "walrus"})], SHIPPED)
        async with via.timed():
            check(via, await via.talk([asked.message], path), asked.answer)

    return job


async def hook(via: Http, size: int) -> None:
    asked = Script()
    items = [{"number": number, "title": SENTENCE} for number in range(size * 10)]
    body = json.dumps({"message": asked.message, "items": items}).encode()
    signed = {"X-Hub-Signature-256": f"sha256={hmac.new(HOOK_SECRET.encode(), body, 'sha256').hexdigest()}"}
    async with (
        via.timed(),
        via.client.session.post(f"{via.client.server.url}/api/hooks/in", data=body, headers=signed) as sent,
    ):
        check(via, await outcome(via, (await sent.json())["run"]["id"]), asked.answer)


async def notifies(via: Interface, size: int) -> None:
    asked = Script()

    async def all_told() -> bool:
        async with via.client.session.post(f"{via.far_side.url}/notified", json={"output": asked.answer}) as count:
            return bool(await count.json() == size)

    async with via.timed():
        check(via, await via.talk([asked.message]), asked.answer)
        await until(via, all_told, "the notifications")


async def firing(via: Http | CommandLine, size: int) -> None:
    """In the server, every schedule fires once in each second."""
    if isinstance(via, CommandLine):
        async with via.timed():
            return check(via, via.run("fire", "s0"), SCHEDULED.answer)
    await asyncio.sleep(1.8 - time.time() % 1)
    before = await via.call("GET", f"/api/runs?of=*&limit={size}")
    async with via.timed():
        await asyncio.sleep(1)
    runs = (await via.call("GET", f"/api/runs?of=*&limit={size}"))["runs"]
    check(via, [run.get("output") for run in runs if run not in before["runs"]], [SCHEDULED.answer] * size)


async def _runs(via: Interface, size: int, identifier: str = "") -> list[str]:
    """The ids of new runs that the server has made, each in a thread of its own."""
    made = []
    for _ in range(size):
        asked = {"agent_name": SUPERVISOR, "message": Script().message, "identifier": identifier, "thread_id": new_id()}
        async with via.client.post("/api/agent", asked) as response:
            made.append((await response.json())["run"]["id"])
    return made


async def rates(via: Http | Python | CommandLine, size: int) -> None:
    """Rates each run, and then reads the ratings and the usage report. The command line can only read."""
    runs = await _runs(via, size)
    async with via.timed():
        if isinstance(via, CommandLine):
            return check(via, via.run("usage"), "shop")
        if isinstance(via, Http):
            for run in runs:
                await via.call("POST", f"/api/runs/{run}/feedback", {"rating": "up"})
            rated = (await via.call("GET", f"/api/feedback?limit={size}"))["feedback"]
            usage = (await via.call("GET", "/api/usage"))["usage"]
        else:
            for run in runs:
                await via.runtime.rate(run, "up", caller="shop")
            rated, usage = await via.runtime.feedback(limit=size, caller="shop"), await via.runtime.usage(caller="shop")
    check(via, {one["run_id"] for one in rated}, set(runs))
    check(via, usage[0]["rated_up"], usage[0]["runs"])


async def erases(via: Http | Python | CommandLine, size: int) -> None:
    identifier = new_id()
    await _runs(via, size, identifier)
    async with via.timed():
        if isinstance(via, CommandLine):
            return check(via, via.run("erase", "shop", "--identifier", identifier), f"{size} runs")
        if isinstance(via, Http):
            erased = await via.call("DELETE", f"/api/callers/shop?identifier={identifier}")
        else:
            erased = await via.runtime.erase("shop", identifier, caller="shop")
    check(via, erased["runs"], size)
