"""The tools and the graph of the measured teams. This file is copied into their project."""

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph


async def look_up(key: str) -> str:
    """Look up an order."""
    return f"Order {key} has shipped."


async def export(lines: int) -> str:
    """Export every order."""
    return "Order 0017, Customer 017, paid, 19.90 USD\n" * lines + "The walrus has shipped."


class Counting(MessagesState):
    steps: int


async def count(state: Counting) -> dict[str, object]:
    steps = state.get("steps", 0) + 1
    return {"steps": steps, "messages": [AIMessage(f"Took {steps} steps.")]}


def goes_on(state: Counting) -> str:
    return "count" if state["steps"] < int(state["messages"][0].text) else END


graph = StateGraph(Counting).add_node(count).add_edge(START, "count").add_conditional_edges("count", goes_on)
