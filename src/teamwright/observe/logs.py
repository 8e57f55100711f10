"""The two JSONL logs, written from committed events."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from concurrent_log_handler import ConcurrentRotatingFileHandler

from teamwright.events import Checkpoint, Event, ToolResult
from teamwright.secrets import Redactor
from teamwright.store.records import RunRecord
from teamwright.text import as_text, timestamp

KINDS = ("agent", "tool")
ROTATE_BYTES = 20_000_000
OLD_FILES = 5
# JSON allows these raw, but many readers take them for the end of a line.
LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class _Text(logging.LogRecord):
    """A record that is only its text. An ordinary one first looks up the time, the thread and the process."""

    args = exc_info = exc_text = stack_info = None

    def __init__(self, text: str) -> None:
        self.msg = text


class JsonlLogs:
    def __init__(self, folder: Path, redactor: Callable[[], Redactor]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._redactor = redactor
        self._files = {
            kind: ConcurrentRotatingFileHandler(
                folder / f"{kind}_logs.jsonl",
                maxBytes=ROTATE_BYTES,
                backupCount=OLD_FILES,
                encoding="utf-8",
                newline="",
            )
            for kind in KINDS
        }

    def __call__(self, run: RunRecord, events: Sequence[Event]) -> None:
        lines: dict[str, list[str]] = {}
        for event in events:
            if isinstance(event, Checkpoint):
                content = {"message": event.task, "output": event.answer.value if event.answer else None}
                spent = {"usage": event.usage, "own_usage": event.own_usage}
                line = self._line("agent", run, event, event.started, content, **spent)
                lines.setdefault("agent", []).append(line)
            elif isinstance(event, ToolResult) and event.seconds is not None and not event.cached:
                content = {"request": event.arguments, "response": event.result}
                details = {"tool_name": event.tool, "call_id": event.call_id}
                line = self._line("tool", run, event, event.at - event.seconds, content, **details)
                lines.setdefault("tool", []).append(line)
        # Each record takes the lock that all processes share.
        for kind, texts in lines.items():
            self._files[kind].handle(_Text("\n".join(texts)))

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _line(
        self, kind: str, run: RunRecord, event: Checkpoint | ToolResult, start: float, content: Any, **details: Any
    ) -> str:
        line = {
            "type": kind,
            "run_id": run.id,
            "agent_name": event.agent,
            "status": event.status,
            "start_time": timestamp(start),
            "end_time": timestamp(event.at),
            "duration_seconds": round(max(0, event.at - start), 4),
            **details,
            **{f"{name}_digest": value for name, value in run.marks.items() if value},
            **self._redactor().value({"thread_id": run.thread_id, "caller": run.caller, **content}),
        }
        text = as_text(line)
        return text if text.isascii() else text.translate(LINE_BREAKS)
