"""What the measured teams call: a remote agent, an API, an embeddings server and a receiver of notifications."""

import random
from collections import Counter
from typing import Any

from teamwright import create_app

DIMENSIONS = 384
app = create_app()
notified: Counter[str] = Counter()


@app.post("/orders/{number}")
async def order(number: int, body: dict[str, Any]) -> str:
    return f"Order {body['key']} has shipped."


@app.post("/embeddings")
async def embed(body: dict[str, Any]) -> dict[str, Any]:
    """A text's vector depends on its last word alone."""
    chances = [random.Random(text.split()[-1]) for text in body["input"]]
    vectors = [[chance.gauss() for _ in range(DIMENSIONS)] for chance in chances]
    return {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]}


@app.post("/notified/{receiver}")
async def note(receiver: int, body: dict[str, Any]) -> None:
    notified[body["data"]["output"]] += 1


@app.post("/notified")
async def count(body: dict[str, Any]) -> int:
    return notified[body["output"]]
