"""How much a checkpoint serialises."""

from collections import Counter

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from teamwright.agents.graph.checkpoints import Pieces, Saver


class State(TypedDict):
    papers: list[bytes]
    count: int


def test_state_that_stays_as_it_is_is_not_serialised_at_each_step(monkeypatch):
    dumped, dump = Counter(), JsonPlusSerializer.dumps_typed

    def counting(self, value):
        dumped[repr(value)] += 1
        return dump(self, value)

    monkeypatch.setattr(JsonPlusSerializer, "dumps_typed", counting)
    builder = StateGraph(State).add_node("step", lambda state: {"count": state["count"] + 1}).add_edge(START, "step")
    builder.add_conditional_edges("step", lambda state: "step" if state["count"] < 20 else "__end__")
    pieces, config = Pieces([]), {"configurable": {"thread_id": "t"}}
    graph = builder.compile(checkpointer=Saver(pieces, lambda task: None))
    graph.invoke({"papers": [b"A paper"], "count": 0}, config, durability="sync")
    # As the input, twice as a write, and as the channel's value.
    assert dumped["b'A paper'"] == 4
    assert dumped["'count'"] == 1
    restored = builder.compile(checkpointer=Saver(Pieces(pieces.all), lambda task: None))
    assert restored.get_state(config).values == {"papers": [b"A paper"], "count": 20}
