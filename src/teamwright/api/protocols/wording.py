"""A run's reply in words, for clients that show nothing but text."""

from urllib.parse import quote

from starlette.requests import Request

from teamwright.config.config import Config
from teamwright.events import PAUSED
from teamwright.models.offline.markdown import NOTICE
from teamwright.runs.answer_text import PARAGRAPH, AnswerText
from teamwright.runs.replies import OFFLINE_WARNING, answer_text
from teamwright.text import Json

# The key in a request's metadata under which an MCP or A2A client says who the user is.
USER_META = "teamwright/user"
ASKS = {
    "tool": "`{agent}` wants to call `{tool}`.",
    "delegation": "`{agent}` wants to hand a task to `{tool}`.",
    "unknown_outcome": "`{agent}` wants to call `{tool}` again, though an earlier call may have had its effect.",
}


def base_url(request: Request) -> str:
    """Unlike `request.base_url`, it includes the prefix under which the app is mounted."""
    return f"{request.url.scheme}://{request.url.netloc}{quote(request.scope.get('root_path', '').rstrip('/'))}"


def console_url(base: str, reply: Json) -> str:
    return f"{base}/#/runs/{reply['run']['id']}"


def is_json(reply: Json) -> bool:
    return reply["run"]["status"] == "completed" and not isinstance(reply.get("output"), str)


def question(approval: Json) -> str:
    expiry = f" This expires at {approval['expires_at']}." if approval.get("expires_at") else ""
    return ASKS[approval["kind"]].format_map(approval) + expiry


def waits_for_staff(reply: Json) -> bool:
    """Whether the reader is an end user who can do nothing but wait for a decision."""
    run = reply["run"]
    return run["status"] == "awaiting_approval" and all(approval.get("for_staff") for approval in run["approvals"])


def goes_on_later(reply: Json) -> bool:
    """Whether the run has paused, and needs nothing from the reader."""
    return reply["run"]["status"] == "sleeping" or waits_for_staff(reply)


def main_text(reply: Json, base: str) -> str:
    """The answer, the run's question, or why there is neither yet."""
    if reply["run"]["status"] == "completed":
        return answer_text(reply)
    if asked := reply["run"].get("question"):
        return "\n\n".join([asked["text"], "\n".join(f"- {choice}" for choice in asked["choices"])]).strip()
    if reply["run"]["status"] == "sleeping":
        until = reply["run"]["wakes_at"]
        return f"This request waits until {until}. Its answer will appear here: {console_url(base, reply)}"
    if waits_for_staff(reply):
        return f"This request waits for a person's approval. Its answer will appear here: {console_url(base, reply)}"
    questions = "".join(f"- {question(one)}\n" for one in reply["run"]["approvals"] if not one.get("for_staff"))
    return (
        f"This request is paused, and waits for a person's approval.\n\n{questions}\n"
        f"Approve, edit or reject in the console, where the answer will appear: {console_url(base, reply)}"
    )


def notes(reply: Json, base: str, text: str) -> list[str]:
    """Paragraphs to follow `text`: the run's files and warnings."""
    run = reply["run"]
    links = "\n".join(f"- [`{file['name']}`]({base}{quote(file['url'])})" for file in run["artifacts"])
    files = [f"Files, also in [the console]({console_url(base, reply)}):\n{links}"] if links else []
    return files + [warning for warning in run["warnings"] if warning != OFFLINE_WARNING or NOTICE not in text]


class Narration(AnswerText):
    """The text of a run for a chat client: the answer or why there is none, then its files and warnings."""

    def __init__(self, config: Config, run_id: str, base: str, live: bool) -> None:
        super().__init__(config, run_id, live)
        self._base = base

    def finish(self, reply: Json) -> list[str]:
        """For a run that has completed or paused."""
        # What a run says before it pauses is no draft of its question.
        before = "".join(self._sent) + PARAGRAPH if self._sent and reply["run"]["status"] in PAUSED else ""
        return self.complete(before + self.closing_text(reply))

    def closing_text(self, reply: Json) -> str:
        text = main_text(reply, self._base)
        # JSON must stay readable by a program.
        return text if is_json(reply) else PARAGRAPH.join([text, *notes(reply, self._base, text)])
