import asyncio

import pytest

from teamwright.errors import Unavailable
from teamwright.runs import hub
from teamwright.runs.runtime import Runtime
from teamwright.testing import ScriptedModel, answer, call, delegate, say
from tests.support.configs import agent
from tests.support.ledger_tools import RAN, RELEASE
from tests.support.teams import echo, parse_sse, serve, stream, until, write

DELTAS = ("text", "reasoning")


def follow(team, reply, last_event_id=0):
    headers = {"Accept": "text/event-stream", "Last-Event-ID": str(last_event_id)}
    return team.http.get(f"/api/runs/{reply['run']['id']}/events", headers=headers)


def text_of(events, agent):
    return "".join(event["delta"] for event in events if event["type"] == "text" and event["agent"] == agent)


class Speaker:
    """A model whose every reply is `speak(listener)`."""

    def __init__(self, speak):
        self.speak = speak

    async def reply(self, prompt, listener=None):
        return say(await self.speak(listener))


class Thinker(ScriptedModel):
    async def reply(self, prompt, listener=None):
        if listener and prompt.agent == "a":
            listener.reasoning("Hm.")
        return await super().reply(prompt, listener)


def test_every_type_of_event_comes_in_order_and_names_its_agent(tmp_path):
    nodes = [agent("boss", agents=["a"]), agent("a", tools=["pay"], review={"by": "critic"}), agent("critic")]
    script = {
        "boss": [delegate("a"), say("All paid.")],
        "a": [call("pay", amount=1), say("Paid.")],
        "critic": [answer(accepted=True)],
    }
    with serve(tmp_path, nodes, Thinker(script)) as team:
        first = stream(team, "boss")
        paused = first[-1]["result"]

        async def approve_and_follow():
            place = team.runtime.dispatcher.hub.subscribe(paused["run"]["id"], "local", first[-1]["seq"], deltas=True)
            await team.runtime.decide(paused["run"]["id"], paused["run"]["approvals"][0]["id"], "approve")
            return [event.public() async for batch in place.batches() for event in batch]

        events = first + team.http.portal.call(approve_and_follow)
        assert team.wait(paused) == events[-1]["result"]
    assert " ".join(f"{event['agent']}.{event['type']}" for event in events) == (
        "boss.status boss.message boss.route a.reasoning a.message a.approval boss.done "
        "a.decision boss.status a.tool_call a.tool_result a.reasoning a.message "
        "a.route critic.message critic.checkpoint a.review a.checkpoint "
        "boss.text boss.message boss.checkpoint boss.done"
    )
    assert [event["seq"] for event in events if event["type"] not in DELTAS] == list(range(1, 20))
    assert [(event["delta"], event["final"]) for event in events if event["type"] == "text"] == [("All paid.", True)]


def test_last_event_id_replays_the_rest_across_a_pause(tmp_path):
    with serve(tmp_path, [agent("a", tools=["pay"])], {"a": [call("pay", amount=1), echo]}) as team:
        paused = team.ask("a", "hi")
        before = parse_sse(follow(team, paused))
        assert before[-1]["result"] == paused and follow(team, paused, before[-1]["seq"]).text == ""
        done = team.decide(paused, "approve")
        journal = team.events(paused)
        for seen in [*range(len(journal) + 1), 10**12]:
            response = follow(team, paused, seen)
            ids = [int(line[3:]) for line in response.text.split("\n") if line.startswith("id:")]
            assert parse_sse(response) == journal[seen:] and ids == [event["seq"] for event in journal[seen:]]
        assert team.http.get(f"/api/runs/{paused['run']['id']}/events?after=5").json() == journal[5:]
    assert [event["result"] for event in journal if event["type"] == "done"] == [done]
    assert journal[len(before) - 1]["reason"] == "paused"


def test_a_retry_after_tokens_went_out_is_announced(tmp_path):
    async def speak(listener):
        listener.text("Helo")
        listener.restart()
        listener.text("Hello")
        return "Hello"

    with serve(tmp_path, [agent("a")], Speaker(speak)) as team:
        events = stream(team, "a")
    assert [event.get("delta") or event.get("reason") for event in events[:4]] == ["started", "Helo", "retry", "Hello"]


def test_tokens_arrive_before_the_reply_ends(tmp_path):
    async def main():
        heard = asyncio.Event()

        async def speak(listener):
            listener.text("Hel")
            await heard.wait()
            listener.text("lo")
            return "Hello"

        async with Runtime(tmp_path, model=Speaker(speak)) as runtime, asyncio.timeout(60):
            async for event in runtime.stream("a", "hi"):
                if event["type"] == "text":
                    heard.set()
        assert event["result"]["output"] == "Hello"

    write(tmp_path, [agent("a")])
    asyncio.run(main())


def test_a_slow_reader_holds_few_events_and_loses_no_text(tmp_path):
    words = [f"{number} " for number in range(10_000)]

    async def speak(listener):
        for number, word in enumerate(words):
            listener.text(word)
            if number % 100 == 0:
                await asyncio.sleep(0)
        return "".join(words)

    async def main():
        async with Runtime(tmp_path, model=Speaker(speak)) as runtime:
            reader = runtime.stream("both", "hi")
            run_id = (await anext(reader))["scope"]
            assert (await runtime.wait(run_id))["run"]["status"] == "completed"
            return [event async for event in reader]

    write(tmp_path, [agent("both", steps=[["a", "b"]]), agent("a"), agent("b")])
    events = asyncio.run(main())
    assert text_of(events, "a") == text_of(events, "b") == "".join(words)
    assert len(events) < 1.1 * hub.JOIN_AFTER and events[-1]["type"] == "done"


def test_a_reader_that_vanishes_is_forgotten_and_the_run_goes_on(tmp_path):
    with serve(tmp_path, [agent("a", tools=["block"])], {"a": [call("block"), echo]}) as team:

        async def read_one_event():
            reader = team.runtime.stream("a", "hi")
            event = await anext(reader)
            await reader.aclose()
            return event["scope"]

        run_id = team.http.portal.call(read_one_event)
        until(lambda: RAN and not team.runtime.dispatcher.hub.listening(run_id))
        assert team.http.get(f"/api/runs/{run_id}").json()["run"]["status"] == "running"
        RELEASE.set()
        assert team.wait({"run": {"id": run_id}})["output"] == "released"


def test_a_late_reader_gets_what_is_stored_before_any_token(tmp_path):
    async def main():
        began, joined, spoke, end = (asyncio.Event() for _ in range(4))

        async def speak(listener):
            began.set()
            await joined.wait()
            listener.text("Hello")
            spoke.set()
            await end.wait()
            return "Hello"

        async with Runtime(tmp_path, model=Speaker(speak)) as runtime:
            first = await anext(early := runtime.stream("a", "hi"))
            await began.wait()
            late = runtime.dispatcher.hub.subscribe(first["scope"], "local", deltas=True).batches()
            joined.set()
            await spoke.wait()
            assert [event.type for event in await anext(late)] == ["status", "text"]
            end.set()
            assert [event async for event in early][-1]["type"] == "done"

    write(tmp_path, [agent("a")])
    asyncio.run(main())


def test_a_decision_from_another_process_keeps_tokens_before_their_message(tmp_path):
    async def main():
        decided = asyncio.Event()

        async def later(prompt):
            await decided.wait()
            return say("From b.")

        model = ScriptedModel({"a": [call("pay", amount=1), say("From a.")], "b": [later]})
        async with Runtime(tmp_path, model=model) as here, Runtime(tmp_path, model=model) as there:
            reader = here.stream("both", "hi")
            while (asked := await anext(reader))["type"] != "approval":
                pass
            run_id = (await there.runs())[0]["run"]["id"]
            await there.decide(run_id, asked["id"], "approve")
            decided.set()
            await there.wait(run_id)
            return [asked] + [event async for event in reader]

    write(tmp_path, [agent("both", steps=[["a", "b"]]), agent("a", tools=["pay"]), agent("b")])
    events = asyncio.run(main())
    seqs = [event["seq"] for event in events if "seq" in event]
    assert seqs == list(range(seqs[0], seqs[-1] + 1)) and events[-1]["type"] == "done"
    for name in "ab":
        assert [event["type"] for event in events if event["agent"] == name][-3:] == ["text", "message", "checkpoint"]


def test_a_reader_that_comes_during_a_shutdown_is_not_kept_waiting(tmp_path):
    async def main():
        model = Speaker(lambda _: asyncio.Event().wait())
        async with Runtime(tmp_path, model=model) as runtime, asyncio.timeout(60):
            run_id = (await runtime.start("a", "hi"))["run"]["id"]
            await runtime.dispatcher.drain()
            with pytest.raises(Unavailable, match="shutting down"):
                await runtime.wait(run_id)

    write(tmp_path, [agent("a")])
    asyncio.run(main())
