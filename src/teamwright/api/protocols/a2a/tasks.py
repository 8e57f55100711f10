"""An agent as an A2A card, a run as a task, and a message as a request."""

import mimetypes
from base64 import b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from a2a import types
from a2a.helpers import new_data_part
from a2a.types import Part, TaskState
from a2a.utils.errors import ContentTypeNotSupportedError

from teamwright import __version__
from teamwright.agents.remote.parts import json_of
from teamwright.api.protocols import wording
from teamwright.config.nodes import Node
from teamwright.runs.conversation import IMAGE_ALONE
from teamwright.runs.replies import answer_fields, answer_text
from teamwright.runs.runtime import Runtime
from teamwright.text import Json, as_text

STATES = {
    "queued": TaskState.TASK_STATE_SUBMITTED,
    "running": TaskState.TASK_STATE_WORKING,
    "sleeping": TaskState.TASK_STATE_WORKING,
    "awaiting_input": TaskState.TASK_STATE_INPUT_REQUIRED,
    # The protocol's state for a task that needs a person's word, given by some other way than a message.
    "awaiting_approval": TaskState.TASK_STATE_AUTH_REQUIRED,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}
ANSWER = "answer"
"""The id of the artifact that holds the answer."""


def card_of(runtime: Runtime, node: Node, url: str) -> types.AgentCard:
    redact = runtime.team.redact.certain
    about = redact(node.description or f"The {node.id} agent.")
    skill = types.AgentSkill(id=node.id, name=node.id, description=about, tags=[node.id])
    skill.examples.extend(map(redact, node.examples))
    card = types.AgentCard(
        name=node.id,
        description=about,
        version=__version__,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=["text/plain", "application/json", "image/*", "*/*"],
        default_output_modes=["text/plain", "application/json"],
        skills=[skill],
    )
    if runtime.settings.api_keys or runtime.settings.oidc_issuer:
        card.security_schemes["key"].http_auth_security_scheme.scheme = "bearer"
        card.security_requirements.add().schemes["key"].Clear()
    return card


def content_of(message: types.Message) -> Json:
    """The fields of a request that the message's parts give."""
    texts, images, files = [], [], []
    for part in message.parts:
        kind = part.WhichOneof("content")
        if kind in ("text", "data"):
            texts.append(part.text if kind == "text" else as_text(json_of(part.data)))
        elif part.media_type.startswith("image/"):
            images.append(part.url or f"data:{part.media_type};base64,{b64encode(part.raw).decode()}")
        elif kind == "raw":
            name = part.filename or f"file{mimetypes.guess_extension(part.media_type) or ''}"
            files.append({"name": name, "data": part.raw})
        else:
            raise ContentTypeNotSupportedError("A part must be text, data, an image or a file's bytes.")
    return {"message": "\n".join(texts) or (IMAGE_ALONE if images else ""), "images": images, "files": files}


def task_of(reply: Mapping[str, Any], base: str) -> types.Task:
    run = reply["run"]
    task = types.Task(id=run["id"], context_id=run["thread_id"], status=_status(dict(reply), base))
    if run["status"] == "completed":
        task.artifacts.append(_answer(dict(reply)))
    for file in run["artifacts"]:
        link = Part(url=base + quote(file["url"]), filename=file["name"], media_type=file["media_type"])
        task.artifacts.add(artifact_id=f"file:{file['name']}", name=file["name"], parts=[link])
    if run["warnings"]:
        task.metadata["warnings"] = run["warnings"]
    return task


def _answer(reply: Json) -> types.Artifact:
    artifact = types.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[Part(text=answer_text(reply))])
    fields = answer_fields(reply)
    if wording.is_json(reply) or len(fields) > 1:
        artifact.parts.append(new_data_part(fields, media_type="application/json"))
    if sources := reply["run"]["sources"]:
        artifact.metadata["sources"] = sources
    return artifact


def _status(reply: Json, base: str) -> types.TaskStatus:
    run = reply["run"]
    status = types.TaskStatus(state=STATES[run["status"]])
    status.timestamp.FromJsonString(run["updated_at"])
    if run["status"] in ("queued", "running", "completed"):
        return status
    message, error, question = status.message, reply.get("error"), run["question"]
    message.role, message.task_id, message.context_id = types.Role.ROLE_AGENT, run["id"], run["thread_id"]
    message.message_id = question["id"] if question else f"{run['id']} {run['updated_at']}"
    message.parts.add(text=error["message"] if error else wording.main_text(reply, base))
    if error:
        message.metadata["code"] = error["code"]
    if question:
        message.metadata.update({"question": question["text"], "choices": question["choices"]})
    return status
