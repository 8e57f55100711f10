"""Finds the thinking and the tool calls that a server has left in a reply's text, and tells them from mentions."""

import json
import re
from collections.abc import Collection
from itertools import islice

OPENING, CLOSING = "<think>", "</think>"
# The others are Mistral's, ByteDance's and Kimi's. Their models always write the opening one.
TAGS = {
    OPENING: CLOSING,
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
}
# How the chat templates of the common model families begin a call.
CALL_MARKERS = (
    "<tool_call>",
    "<tool_calls>",
    "<TOOLCALL>",
    "<function=",
    "<function_call>",
    "<function_calls>",
    "<start_function_call>",
    "<invoke name=",
    "<longcat_tool_call>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<tools>",
    "<|tool_call",
    "<|tools_prefix|>",
    "<|function_call|>",
    "<|action_start|>",
    "<|START_ACTION|>",
    "<|python_tag|>",
    "<|python_start|>",
    "<|channel|>commentary to=",
    "<|start|>assistant",
    "<\uff5ctool\u2581call",
    "<\uff5cDSML\uff5c",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "assistantcommentary to=",  # This is gpt-oss, on a server that drops special tokens.
)
CALL_MARKER = re.compile("|".join(map(re.escape, CALL_MARKERS)))
CALL_SIGNS = ("<", "[", "{", "(", " to=")
MOST_MARKERS = 20
OPENING_QUOTE = re.compile(r"""(^|\s)[`"'\u201c\u2018(*]+\Z""")
MID_SENTENCE = re.compile(r"[\w,] \Z")
SENTENCE_ENDS = (".", "!", "?", "\u3002", "\uff01", "\uff1f")
# What follows a tag when a sentence is about the tag.
PROSE = re.compile(r" +[a-z]+ |[,.:;'\u2026]| \.\.\.")
BETWEEN_MENTIONS = re.compile(r"[ ./\u2026]*(and|or|to)?[ ./\u2026]*")
ARGUMENTS = re.compile(r"[{(]|<(\w*parameter|arg_key)|</(function|invoke)>")
FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)
PYTHON_CALL = re.compile(
    r"\[?(?:print\()?(?:default_api\.|functions\.)?([\w-]+)\((?:(?:\w+ ?=|\{).*)?\)[)\]]*", re.DOTALL
)
# Phi-4 writes this word before its list of calls.
PHI_OPENING = "functools"
NAME_KEYS = ("name", "tool_name")
ARGUMENT_KEYS = ("arguments", "parameters")


def split_thinking(text: str, *, has_calls: bool, has_reasoning: bool) -> tuple[str, str]:
    """Returns the thinking and the rest. Some templates put the opening tag in the prompt, so it may be missing."""
    begun = text.lstrip()
    if opening := opening_of(begun):
        inside, closing = begun.removeprefix(opening), TAGS[opening]
        end = closing_in(inside, closing)
        if end < 0:
            return ("", text) if PROSE.match(inside) else (inside.strip(), "")
        if end > 0 and BETWEEN_MENTIONS.fullmatch(inside[:end]) and PROSE.match(inside, end + len(closing)):
            return "", text
        return inside[:end].strip(), inside[end + len(closing) :].lstrip()
    end = closing_in(begun, CLOSING)
    before, after = begun[:end], begun[end + len(CLOSING) :]
    # A server that gives the reasoning apart has already taken it out.
    if end < 0 or (has_reasoning and before) or _mentions_closing(before, after):
        return "", text
    if not (after.strip() or has_calls or before.rstrip().endswith(SENTENCE_ENDS)):
        return "", text
    return before.strip(), after.lstrip()


def _mentions_closing(before: str, after: str) -> bool:
    """Says whether the closing tag between these texts is part of what they say."""
    is_paired = OPENING in before.replace(f"`{OPENING}`", "")
    if is_paired or _is_quoted(before) or PROSE.match(after):
        return True
    if before.rstrip(" ").endswith(SENTENCE_ENDS):
        return False
    # Chinese and Japanese put no spaces around a word.
    is_between_letters = all(side.isalpha() and not side.isascii() for side in (before[-1:], after[:1]))
    return is_between_letters or before.endswith((" ", "(", "[", "="))


def opening_of(text: str) -> str | None:
    """Returns the tag of thinking that the text begins with."""
    return next(filter(text.startswith, TAGS), None)


def closing_in(thinking: str, closing: str) -> int:
    """Returns the place of the first closing tag that the thinking does not merely quote, or -1."""
    place = thinking.find(closing)
    while place > 0 and thinking[place - 1] == "`" and thinking.startswith("`", place + len(closing)):
        place = thinking.find(closing, place + 1)
    return place


def written_call(text: str, tools: Collection[str]) -> int | None:
    """Returns the place where a call that was written as text begins, if there is one."""
    # Each way to write a call has one of these.
    if not (tools and any(sign in text for sign in CALL_SIGNS)):
        return None
    fenced = FENCED.fullmatch(text.strip())
    if fenced:
        inside = fenced[1].strip()
        if "```" not in inside and names_a_tool(inside, tools) and written_call(inside, tools) == 0:
            return 0
    if _is_bare_call(text.strip(), tools):
        return 0
    for marker in islice(CALL_MARKER.finditer(text), MOST_MARKERS):
        before, rest = text[: marker.start()], text[marker.start() :].rstrip()
        in_a_sentence = MID_SENTENCE.search(before[-2:]) and not text.startswith("\n", marker.end())
        if _is_quoted(before) or in_a_sentence or PROSE.match(text, marker.end()):
            continue
        # Templates list the tools' definitions in this tag, and some models put their call in it too.
        if marker[0] == "<tools>" and not _is_bare_call(text[marker.end() :].partition("</tools>")[0].strip(), tools):
            continue
        is_offered = names_a_tool(rest[:200], tools)
        is_first, is_last = not before.strip(), rest.endswith((">", "}", "]", ")"))
        # Beside other words, only a call of one of the agent's own tools is more than an example.
        if is_offered and (is_first or is_last):
            return marker.start()
        if is_first and is_last and ARGUMENTS.search(rest):
            return marker.start()
    # After a colon, JSON is what the sentence is about.
    said, _, last = text.rpartition("\n{")
    if said.rstrip().endswith(SENTENCE_ENDS) and _is_bare_call("{" + last.rstrip(), tools):
        return len(said) + 1
    return None


def names_a_tool(text: str, tools: Collection[str]) -> bool:
    return any(word in tools for word in re.findall(r"[\w-]+", text))


def _is_quoted(before: str) -> bool:
    """Says whether what follows this text lies in code, in quotation marks or in a block quote."""
    line = before.rpartition("\n")[2]
    in_code = before.count("```") % 2 == 1 or before.count("~~~") % 2 == 1 or line.count("`") % 2 == 1
    return in_code or bool(OPENING_QUOTE.search(line[-8:])) or line.startswith((">", "    "))


def _is_bare_call(text: str, tools: Collection[str]) -> bool:
    """Says whether the whole text is a call of one of the tools, as JSON or as Python."""
    if not text.endswith(("}", "]", ")")):
        return False
    python = PYTHON_CALL.fullmatch(text)
    if python:
        return python[1] in tools
    try:
        value, _ = json.JSONDecoder().raw_decode(text.removeprefix(PHI_OPENING))
    except (ValueError, RecursionError):
        return False
    return _is_json_call(value, tools)


def _is_json_call(value: object, tools: Collection[str]) -> bool:
    match value:
        case [first, *_] | {"tool_calls": [first, *_]} | {"function": dict(first)}:
            return _is_json_call(first, tools)
        # With a description, it is the tool's definition.
        case dict() if "description" not in value:
            names = (str(value.get(key)).removeprefix("functions.") for key in NAME_KEYS)
            return any(name in tools for name in names) and any(key in value for key in ARGUMENT_KEYS)
    return False
