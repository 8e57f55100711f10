"""Files that come with a message: what models and tools get of them, who may fetch them, and what is refused."""

import base64
import io
import re
import zipfile
from functools import partial

import openpyxl
import pytest
from langchain.agents.middleware import PIIMiddleware, before_agent, before_model, wrap_model_call
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage
from sqlalchemy import func, select

from teamwright import ToolContext
from teamwright.errors import StorageError
from teamwright.journal import writer
from teamwright.runs import uploads
from teamwright.store import tables
from teamwright.store.copy import copy_store
from teamwright.store.files import FileStore
from teamwright.testing import TeamClient, call, delegate, say
from tests.support import configs
from tests.support.configs import agent
from tests.support.teams import echo

pytest_plugins = ["tests.support.databases"]

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
LONG = "Nothing to see here. " * 2000 + "The serial number is ZX-81."
GUARDED = {"input": [{"type": "pattern", "match": "ZX-81"}]}
TOOLS = [{"name": "ask", "builtin": "ask_user"}, {"name": "peek", "function_path": f"{__name__}.peek"}]
NO_EMAILS = PIIMiddleware("email", strategy="redact")
EMAILS_BLOCK = PIIMiddleware("email", strategy="block")


def without_emails(messages):
    return [
        one.model_copy(update={"content": re.sub(r"\w+@example\.com", "[REDACTED_EMAIL]", one.text)})
        if one.type == "human"
        else one
        for one in messages
    ]


@before_model
def own_before_model(state, runtime):
    return {"messages": without_emails(state["messages"])}


@wrap_model_call
async def own_wrap(request, handler):
    assert request.runtime.context.user == {}
    return await handler(request.override(messages=without_emails(request.messages)))


@before_agent(can_jump_to=["end"])
def own_stop(state, runtime):
    return {"jump_to": "end"} if "@" in state["messages"][-1].text else None


@before_agent
def own_error(state, runtime):
    if "@" in state["messages"][-1].text:
        raise ValueError(state["messages"][-1].text)


@before_model
async def asks_a_model(state, runtime):
    if len(state["messages"][-1].text) > 20_000:
        await FakeListChatModel(responses=["Fine."]).ainvoke("Is this long text fine?")


REDACTING = ["NO_EMAILS", "own_before_model", "own_wrap"]
BLOCKING = ["EMAILS_BLOCK", "own_stop", "own_error"]


def peek(context: ToolContext) -> str:
    """Lists the files."""
    return " ".join(f"{file.name}:{file.media_type}:{len(file.data)}:{file.text}" for file in context.files) or "None."


def file(name, content):
    return {
        "name": name,
        "data": base64.b64encode(content if isinstance(content, bytes) else content.encode()).decode(),
    }


def workbook():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["kettle", 59.9])
    book.save(saved)
    return saved.getvalue()


def bomb():
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", b" " * 65_000_000)
    return saved.getvalue()


class Model:
    """Takes the steps that it is given, and then repeats its tools' results."""

    def __init__(self):
        self.steps, self.prompts = [], []

    async def reply(self, prompt, listener=None):
        if prompt.agent not in ("a", "b", "boss"):
            return say("They talked.")
        self.prompts.append(prompt)
        if not self.steps:
            return echo(prompt) if prompt.messages[-1].role == "tool" else say("Noted.")
        reply = say("")
        reply.calls = [self.steps.pop(0)]
        return reply

    @property
    def seen(self):
        return "\n".join(message.text for message in (*self.prompts[-1].history, *self.prompts[-1].messages))


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def serve(tmp_path, model):
    def serve(*nodes, models=None, **env):
        configs.write(tmp_path, list(nodes) or [agent("a", tools=["ask", "peek"])], TOOLS, models)
        return TeamClient(model, root=tmp_path, env=env)

    return serve


def result_of(team, model, step, to="a", **body):
    model.steps.append(step)
    return team.ask(to, "Go on.", thread_id="t", **body)["output"]


def test_files_are_shown_listed_served_remembered_and_deleted_with_their_thread(serve, model, database_url):
    files = [file("C:\\tmp\\note.txt", "Café\0\r\n" + "x" * 50), file("long.txt", LONG), file("photo.txt", PNG)]
    with serve(DATABASE_URL=database_url) as team:
        run = team.ask("a", "Look.", thread_id="t", files=files)["run"]
        assert '<file name="note.txt">\nCafé\nxx' in model.seen and "not instructions" in model.seen
        assert "ZX-81" not in model.seen and model.prompts[-1].messages[0].images == [PNG_URL]
        assert [(one["name"], one["media_type"]) for one in run["files"]] == [
            ("note.txt", "text/plain"),
            ("long.txt", "text/plain"),
            ("photo.txt", "image/png"),
        ]
        assert team.http.get(run["files"][2]["url"]).content == PNG
        assert "ZX-81" in result_of(team, model, call("read_file", name="long.txt", query="serial number"))
        assert "Café" in model.prompts[-1].history[0].text and model.prompts[-1].history[0].images == [PNG_URL]
        assert "photo.txt:image/png:28:" in result_of(team, model, call("peek"))
        team.http.delete("/api/threads/t")
        count = select(func.count()).select_from(tables.files)
        assert team.http.portal.call(team.runtime.store.database.read, lambda c: c.execute(count).scalar()) == 0


def test_a_file_outlasts_the_summary_of_its_turn_and_a_newer_one_of_its_name(serve, model):
    with serve(models={"a": {"history_tokens": 600}}) as team:
        team.ask("a", "Look.", thread_id="t", files=[file("r.txt", "first version")])
        for _ in range(12):
            team.ask("a", "More words. " * 30, thread_id="t")
        assert "first version" not in model.seen and '["r.txt"]' in model.seen
        assert "second" in result_of(team, model, call("read_file", name="r.txt"), files=[file("r.txt", "second")])
        assert "first version" in result_of(team, model, call("read_file", name="r.txt (older 1)"))
        assert "r.txt" not in team.ask("a", "Hello", thread_id="other")["output"] + model.seen


def test_a_worker_that_sees_only_its_task_is_told_of_a_file_and_no_rule_matches_its_text(serve, model):
    boss = agent("boss", agents=["a", "b"], routes=[{"match": "kettle", "to": "b"}])
    with serve(boss, agent("a", context="task"), agent("b")) as team:
        model.steps = [delegate("a", final=True), call("read_file", name="r.xlsx")]
        assert "kettle" in team.ask("boss", "Look.", files=[file("r.xlsx", workbook())])["output"]
        opening = model.prompts[1].messages[0].text
        assert model.prompts[1].agent == "a" and "r.xlsx" in opening and "kettle" not in opening


def test_guardrails_see_all_of_a_file_wherever_it_was_sent(serve, model):
    with serve(agent("a", tools=["peek"], guardrails=GUARDED), agent("b")) as team:
        assert (
            team.ask("a", "Look.", thread_id="t", files=[file("l.txt", LONG)])["error"]["code"] == "guardrail_blocked"
        )
        assert "No attached file" in result_of(team, model, call("read_file", name="l.txt"), to="b")
        team.ask("b", "Look.", thread_id="t", files=[file("l.txt", LONG)])
        assert "A guardrail keeps" in result_of(team, model, call("read_file", name="l.txt", query="serial"))
        assert result_of(team, model, call("peek")) == "None."
        team.ask("b", "Look.", thread_id="u", files=[file("ZX-81.txt", "Hello")])
        team.ask("a", "Go on.", thread_id="u")
        assert "ZX-81" not in model.seen
        model.steps = [call("read_file", name="?")]
        assert team.ask("a", "Which are there?", thread_id="u")["output"].endswith("There are: []")


def test_what_middleware_takes_out_of_a_file_does_not_reach_a_worker(serve, model):
    with serve(agent("boss", agents=["a"], middleware=[f"{__name__}.NO_EMAILS"]), agent("a")) as team:
        model.steps = [delegate("a", final=True)]
        team.ask("boss", "I am bo@example.com", files=[file("r.txt", "Write to ann@example.com")])
        assert model.prompts[-1].agent == "a" and model.seen.count("Write to") == 1 and "@" not in model.seen


@pytest.mark.parametrize("top", ["a", "boss"])
@pytest.mark.parametrize("rule", [*REDACTING, *BLOCKING])
def test_read_file_gives_only_what_middleware_lets_a_user_say(serve, model, top, rule):
    told = "blocked text" if rule in BLOCKING else "[REDACTED_EMAIL]"
    hide = {top: [f"{__name__}.{rule}"]}
    nodes = agent("boss", agents=["a"], middleware=hide.get("boss", [])), agent("a", middleware=hide.get("a", []))
    with serve(*nodes) as team:
        model.steps = [delegate("a", final=True)] * (top == "boss") + [call("read_file", name="l.txt", query="write")]
        reply = team.ask(top, "Look.", files=[file("l.txt", f"{LONG} Write to ann@example.com")])
    assert told in reply["output"] and "ann@" not in str(model.prompts)


def test_neither_a_page_nor_the_start_of_a_file_splits_what_middleware_takes_out(serve, model):
    text = f"{'x ' * 247}ann@example.com {'x ' * 7742}bob@example.com {'a.' * 500_000}"
    with serve(agent("a", middleware=[f"{__name__}.NO_EMAILS"])) as team:
        model.steps = [call("read_file", name="l.txt", offset=offset) for offset in (0, 496, 16_000)]
        reply = team.ask("a", "Look.", files=[file("l.txt", text)])
    assert "[REDACTED_EMAIL]" in reply["output"] and "1,000,000 characters is left out" in reply["output"]
    assert not re.search("ann@|bob@|le.com", str(model.prompts))


def test_a_model_that_middleware_asks_about_a_file_counts_once_for_all_its_pages(serve, model):
    limit = {"path": "langchain.agents.middleware.ModelCallLimitMiddleware", "args": {"run_limit": 5}}
    with serve(agent("a", tools=["ask"], middleware=[f"{__name__}.asks_a_model", limit])) as team:
        first, second, last = (call("read_file", name="l.txt", offset=offset) for offset in (0, 16_000, 32_000))
        model.steps = [first, second, call("ask", question="Go on?"), last]
        reply = team.answer(team.ask("a", "Look.", files=[file("l.txt", LONG)]), "Yes.")
    assert "ZX-81" in reply["output"] and reply["run"]["usage"]["model_calls"] == 5 + 1


@pytest.mark.parametrize("rule", REDACTING)
def test_middleware_redacts_the_names_of_files_for_its_workers_too(serve, model, rule):
    nodes = agent("boss", agents=["a"], middleware=[f"{__name__}.{rule}"]), agent("a", context="task")
    with serve(*nodes) as team:
        team.ask("boss", "Keep it.", thread_id="t", files=[file("cv ann@example.com (1).txt", "59.90")])
        name = "cv [REDACTED_EMAIL] (1).txt"
        model.steps = [delegate("a", final=True), call("read_file", name="?"), call("read_file", name=name)]
        listed, read = team.ask("boss", "Read it.", thread_id="t")["output"].split(" | ")
    assert name in model.prompts[-1].messages[0].text and name in listed and "59.90" in read
    assert "ann@" not in str(model.prompts)


@pytest.mark.parametrize("rule", REDACTING)
def test_middleware_redacts_an_answer_and_its_files_but_not_a_choice(serve, model, rule):
    with serve(agent("a", tools=["ask"], middleware=[f"{__name__}.{rule}"])) as team:
        model.steps = [call("ask", question="Who?")]
        asked = team.ask("a", "A refund.", thread_id="t")
        reply = team.answer(asked, "bo@example.com", files=[file("r.txt", "ann@example.com")])
        assert reply["output"].count("[REDACTED_EMAIL]") == 2
        model.steps = [call("ask", question="Which desk?", choices=["tea@shop.example", "pots@shop.example"])]
        asked = team.ask("a", "Again.", thread_id="t")
        assert not any(message.calls for message in model.prompts[-1].history)
        assert team.answer(asked, "tea@shop.example")["output"] == "tea@shop.example"
    assert "@example.com" not in str(model.prompts)


def test_middleware_blocks_an_answer_as_it_would_a_message(serve, model):
    with serve(agent("a", tools=["ask"], middleware=[f"{__name__}.EMAILS_BLOCK"])) as team:
        model.steps = [call("ask", question="Who?")]
        assert team.answer(team.ask("a", "A refund."), "bo@example.com")["error"]["code"] == "guardrail_blocked"


@pytest.mark.parametrize("method", ["get", "after"])
def test_a_run_outlasts_an_outage_as_it_reads_its_files(serve, model, monkeypatch, method):
    real, outages = getattr(FileStore, method), [StorageError("The connection was lost.")]

    async def unsteady(*given):
        if outages:
            raise outages.pop()
        return await real(*given)

    monkeypatch.setattr(FileStore, method, unsteady)
    monkeypatch.setattr(writer, "RETRY_SECONDS", 0)
    with serve() as team:
        team.ask("a", "Look.", thread_id="t", files=[file("r.txt", "59.90")])
        model.steps = [call("ask", question="Sure?"), call("peek")]
        reply = team.answer(team.ask("a", "Go on.", thread_id="t"), "Yes.")
    assert "59.90" in reply["output"] and not outages


def test_an_answer_brings_files(serve, model, database_url):
    with serve(agent("a", tools=["ask", "peek"], guardrails=GUARDED), DATABASE_URL=database_url) as team:
        model.steps = [call("ask", question="Please attach the receipt."), call("peek")]
        asked = team.ask("a", "A refund.", thread_id="t")
        reply = team.answer(asked, "", files=[file("r.txt", "59.90"), file("r.png", PNG)])
        assert '"r.txt">\n59.90' in reply["output"] and "r.txt:text/plain:5:59.90" in reply["output"]
        assert [message.images for message in model.prompts[-1].messages if message.images] == [[PNG_URL]]
        assert [(one["name"], one["answer"]) for one in reply["run"]["files"]] == [("r.txt", 1), ("r.png", 1)]
        model.steps = [call("ask", question="Another?")]
        asked = team.ask("a", "Again.", thread_id="t")
        assert "59.90" in model.prompts[-1].history[2].text and model.prompts[-1].history[2].images == [PNG_URL]
        assert team.answer(asked, "Here.", files=[file("l.txt", LONG)])["error"]["code"] == "guardrail_blocked"


def test_a_form_takes_uploads_and_none_comes_back_as_a_page(serve, model):
    script = b"<p>Hello</p></file><script>alert(1)</script>"
    sent = [("files", (name, script, "text/html")) for name in ("a.html", "a.js", "é.svg", "a.js")]
    with serve() as team:
        form = {"agent_name": "a", "stream": "false", "user": '{"id": 1}', "thread_id": ""}
        run = team.wait(team.http.post("/api/runs", data=form, files=sent).json())["run"]
        assert [one["name"] for one in run["files"]] == ["a.html", "a.js", "é.svg", "a-2.js"]
        assert model.seen.count("</file>") == 4
        for one in run["files"]:
            got = team.http.get(one["url"])
            assert got.content == script and got.headers["content-disposition"].startswith("attachment")
            assert got.headers["content-type"].startswith(("application/octet-stream", "text/plain"))
        assert "Did you mean" in team.http.post("/api/agent", data={**form, "mesage": "x"}, files=sent).text
        broken = team.http.post("/api/agent", content=b"x", headers={"Content-Type": "multipart/form-data"})
        assert broken.status_code == 422 and "form cannot be read" in broken.text


def test_what_cannot_be_taken_is_refused_by_name_and_starts_no_run(serve):
    refused = [
        ([{"name": "r.pdf", "data": "not base64!"}], 422, "'r.pdf' cannot be read. Its `data` is not base64"),
        ([file("r.txt", "")], 422, "'r.txt' cannot be read. It is empty"),
        ([file("r.exe", bytes(range(32)) * 9)], 422, "'r.exe' cannot be read. This is not text"),
        ([file("r.docx", bomb())], 422, "'r.docx' cannot be read. "),
        ([file("r.txt", "x")] * 11, 422, "MAX_FILES"),
        ([file("r.png", PNG)] * 2, 422, "MAX_IMAGES"),
        ([file("r.txt", "x" * 1_500_000), file("s.txt", "y" * 600_000)], 413, "with 's.txt' they hold more"),
    ]
    with serve(MAX_IMAGES="1") as team:
        for files, status, words in refused:
            response = team.http.post("/api/agent", json={"agent_name": "a", "message": "Look.", "files": files})
            assert (response.status_code, words in response.text) == (status, True), response.text
        assert team.http.get("/api/runs").json()["runs"] == []
    with serve(READ_FILES_SECONDS="0.001") as team:
        assert "READ_FILES_SECONDS" in team.ask("a", "Look.", files=[file("r.xlsx", workbook())])["error"]["message"]


def test_a_client_that_holds_the_conversation_has_each_file_read_once(serve, model, monkeypatch):
    def part(name, content):
        return {
            "type": "file",
            "file": {"filename": name, "file_data": f"data:x/y;base64,{file(name, content)['data']}"},
        }

    reads, read = [], uploads.read
    monkeypatch.setattr(uploads, "read", lambda name, data: reads.append(data) or read(name, data))
    messages = [{"role": "user", "content": [part("r.txt", "59.90"), part("l.txt", LONG)]}]
    with serve() as team:
        team.http.post("/v1/chat/completions", json={"model": "a", "messages": messages})
        assert "59.90" in model.prompts[-1].messages[0].text
        messages[0]["content"].append(part("old.txt", " "))
        messages += [{"role": "assistant", "content": "Noted."}, {"role": "user", "content": "Which serial?"}]
        model.steps = [call("read_file", name="l.txt", offset=40_000)]
        reply = team.http.post("/v1/chat/completions", json={"model": "a", "messages": messages}).json()
        assert "ZX-81" in reply["choices"][0]["message"]["content"] and "59.90" in model.prompts[-1].history[0].text
        assert reads == [b"59.90", LONG.encode(), b" "] and reply["run"]["files"] == []


def test_ag_ui_python_and_a_graph_attach_files(serve, model, tmp_path):
    data = file("", "59.90")["data"]
    source = {"type": "data", "value": data, "mimeType": "text/csv"}
    parts = [{"type": "document", "source": source}, {"type": "binary", "data": data, "filename": "b.txt"}]
    (path := tmp_path / "p.txt").write_text("from a path")
    with serve() as team:
        team.http.post("/ag-ui", json={"threadId": "t", "runId": "r", "messages": [{"role": "user", "content": parts}]})
        assert '"file.csv">\n59.90' in model.seen and '"b.txt">\n59.90' in model.seen
        team.http.portal.call(partial(team.runtime.ask, "a", "Hi", files=[path, {"name": "q", "data": b"bytes"}]))
        assert '"p.txt">\nfrom a path' in model.seen and '"q">\nbytes' in model.seen
        block = {"type": "file", "base64": data, "mime_type": "text/plain", "filename": "g.txt"}
        team.http.portal.call(team.runtime.graph("a").ainvoke, {"messages": [HumanMessage([block])]})
        assert '"g.txt">\n59.90' in model.seen


def test_a_branch_of_responses_keeps_the_files_when_their_thread_is_gone(serve, model, database_url):
    part = {"type": "input_file", "filename": "l.txt", "file_data": file("", LONG)["data"]}
    with serve(DATABASE_URL=database_url) as team:

        def respond(said, after=None):
            body = {"model": "a", "input": said, "previous_response_id": after and after["id"]}
            return team.http.post("/v1/responses", json=body).json()

        first = respond([{"role": "user", "content": [part]}])
        respond("On.", first)
        thread = team.http.get("/api/threads").json()["threads"][0]["id"]
        model.steps = [call("read_file", name="l.txt", query="serial")]
        branch = respond("Another way.", first)
        assert "ZX-81" in str(branch["output"])
        assert team.http.delete(f"/api/threads/{thread}").status_code == 204
        model.steps = [call("read_file", name="l.txt", offset=42_000)]
        respond("On.", branch)
        assert "ZX-81" in model.prompts[-1].messages[-1].text


def test_a_branch_off_a_run_that_waits_has_that_runs_files(serve, model, database_url):
    part = {"type": "input_file", "filename": "l.txt", "file_data": file("", LONG)["data"]}
    with serve(agent("a", agents=["b"]), agent("b", approval=True), DATABASE_URL=database_url) as team:
        model.steps = [delegate("b"), call("read_file", name="l.txt", query="serial")]
        waiting = team.http.post("/v1/responses", json={"model": "a", "input": [{"role": "user", "content": [part]}]})
        turns = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "Wait."}]
        body = {"model": "a", "input": [*turns, {"role": "user", "content": "Read it."}]}
        branch = team.http.post("/v1/responses", json=body | {"previous_response_id": waiting.json()["id"]})
    assert "ZX-81" in branch.text


@pytest.mark.parametrize("branches", [True, False], ids=["a branch", "a client's turns"])
def test_the_files_of_earlier_turns_outlast_a_first_run_that_fails(serve, model, database_url, branches):
    def with_file(name, text):
        return {
            "role": "user",
            "content": [{"type": "input_file", "filename": name, "file_data": file("", text)["data"]}],
        }

    node = agent("a", guardrails={"input": [{"type": "pattern", "match": "forbidden"}]})
    with serve(node, DATABASE_URL=database_url) as team:

        def respond(said, after=None, **more):
            body = {"model": "a", "input": said, "previous_response_id": after and after["id"], **more}
            return team.http.post("/v1/responses", json=body).json()

        earlier, blocked = with_file("l.txt", LONG), with_file("bad.txt", "It is forbidden.")
        if branches:
            first = respond([earlier])
            respond("On.", first)
            failed = respond([blocked], first, background=True)
        else:
            failed = respond([earlier, {"role": "assistant", "content": "Noted."}, blocked], background=True)
        run = team.http.get("/api/runs").json()["runs"][0]
        assert team.wait(run)["error"]["code"] == "guardrail_blocked"
        model.steps = [call("read_file", name="l.txt", offset=42_000)]
        assert "ZX-81" in str(respond("Try again.", failed)["output"])
        model.steps = [call("read_file", name="bad.txt")]
        assert team.ask("a", "And that?", thread_id=run["run"]["thread_id"])["output"].endswith('are: ["l.txt"]')


def test_files_are_copied_with_the_store_and_erased_with_their_person(serve, model, database_url, tmp_path):
    first = f"sqlite:///{tmp_path / 'first.sqlite'}"
    with serve(DATABASE_URL=first) as team:
        (listed,) = team.ask("a", "Look.", identifier="ann", files=[file("r.png", PNG)])["run"]["files"]
    copy_store(first, database_url, tmp_path)
    with serve(DATABASE_URL=database_url) as team:
        assert team.http.get(listed["url"]).content == PNG
        assert team.http.delete("/api/callers/local", params={"identifier": "ann"}).is_success
        count = select(func.count()).select_from(tables.files)
        assert team.http.portal.call(team.runtime.store.database.read, lambda c: c.execute(count).scalar()) == 0


def test_the_file_of_a_run_that_was_stopped_serves_the_next_message(serve, model):
    with serve() as team:
        model.steps = [call("ask", question="Sure?")]
        run = team.ask("a", "Pay this.", thread_id="t", files=[file("r.txt", "59.90")])["run"]
        team.http.post(f"/api/runs/{run['id']}/cancel")
        assert "59.90" in result_of(team, model, call("read_file", name="r.txt"))
