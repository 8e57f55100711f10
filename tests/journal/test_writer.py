"""How streamed tokens are gathered, and where they stand among stored events."""

import asyncio
from types import SimpleNamespace

import pytest

from teamwright.events import Status
from teamwright.journal import writer as writing
from teamwright.journal.writer import Voice, Writer
from teamwright.store.records import Change

ANN, BOB = Voice("ann", "1"), Voice("bob", "2")


class World:
    """The store and the audience of one writer."""

    def __init__(self, accepts):
        self.heard, self.accepts = [], accepts
        state = SimpleNamespace(records={}, add=lambda event: None)
        self.writer = Writer(self, SimpleNamespace(id="run"), state, self)

    async def append(self, run, change, unsure):
        await asyncio.sleep(0)
        return self.accepts

    def publish(self, run, events):
        self.heard += [getattr(event, "delta", None) or event.key for event in events]

    def say(self, voice, tokens):
        for token in tokens:
            self.writer.say(voice, token)


def event(key):
    return Status(key=key, status="running", reason="retry")


@pytest.fixture(autouse=True)
def never_on_time(monkeypatch):
    monkeypatch.setattr(writing, "GATHER_SECONDS", 3600)


def test_tokens_keep_their_speaker_and_their_place_among_events():
    async def play():
        world = World(accepts=True)
        world.say(ANN, "abc")
        assert world.heard == ["a"]
        world.say(BOB, "xy")
        world.say(ANN, "d")
        world.writer.add(event("retry"))
        world.say(ANN, "ef")
        await world.writer.flush()
        world.say(ANN, "gh")
        await world.writer.close(Change([event("done")]))
        return world.heard

    assert asyncio.run(play()) == ["a", "bcd", "xy", "retry", "ef", "gh", "done"]


def test_the_last_tokens_of_a_model_that_stalls_are_shown(monkeypatch):
    async def play():
        world = World(accepts=True)
        world.say(ANN, "abc")
        while world.heard != ["a", "bc"]:
            await asyncio.sleep(0)

    monkeypatch.setattr(writing, "GATHER_SECONDS", 0)
    asyncio.run(asyncio.wait_for(play(), 60))


@pytest.mark.parametrize("refused", [False, True], ids=["abandoned", "refused"])
def test_a_fenced_writer_shows_no_more_tokens(refused):
    async def play():
        world = World(accepts=False)
        world.say(ANN, "a")
        if refused:
            world.writer.add(event("refused"))
        else:
            world.writer.abandon()
        world.say(ANN, "bc")
        with pytest.raises(writing.Fenced):
            await world.writer.flush()
        return world.heard

    assert asyncio.run(play()) == ["a"]
