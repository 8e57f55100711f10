import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import teamwright
from teamwright.agents.blueprint import load_blueprint
from teamwright.cli.main import main
from teamwright.errors import ConfigError
from teamwright.search import index, words
from teamwright.settings import Settings
from teamwright.testing import call, say
from teamwright.toolbox.builtin import documents
from tests.support import teams
from tests.support.builtin_tools import Caller, serve
from tests.support.configs import KEY, agent, write
from tests.support.teams import until

TOPICS = [("refund", "money"), ("shipping", "parcel"), ("password", "login")]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files/sub").mkdir(parents=True)
    (tmp_path / "files/a.md").write_text("# One\nA refund takes a week.\n# Two\nShipping is free.")
    (tmp_path / "files/sub/b.txt").write_text("Reset your password.")
    return tmp_path / "files"


@pytest.fixture
def server(monkeypatch):
    def reply(request):
        texts = json.loads(request.body)["input"]
        site.texts += texts
        vectors = [[float(any(word in text.lower() for word in topic)) for topic in TOPICS] for text in texts]
        data = [{"index": place, "embedding": vector} for place, vector in enumerate(vectors)]
        used = {"prompt_tokens": 1000 * len(texts)}
        return 200, {"Content-Type": "application/json"}, json.dumps({"data": data[::-1], site.usage_key: used})

    monkeypatch.delenv("OPENAI_MODEL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-this-server")
    with serve() as site:
        site.reply, site.texts, site.usage_key = reply, [], "usage"
        site.options = {"embeddings": {"provider": "openai", "model": "small", "base_url": site.url}}
        yield site


def tool(files, **options):
    return Caller("documents", files.parent, folder="files", **options)


def paths(result):
    return [match["path"] for match in result["matches"]]


@pytest.mark.parametrize("many", [0, index.MANY_FILES])
def test_it_follows_new_changed_and_removed_files(files, monkeypatch, many):
    monkeypatch.setattr(index, "MANY_FILES", many)
    search = tool(files)
    assert paths(search(query="password")) == ["sub/b.txt"]
    (files / "sub/b.txt").write_text("Nothing.")
    assert paths(search(query="password")) == []
    (files / "sub/c.txt").write_text("A zebra.")
    assert paths(search(query="zebra")) == ["sub/c.txt"]
    shutil.rmtree(files / "sub")
    assert paths(search(query="zebra")) == []


def test_litter_is_passed_over_and_a_name_that_cannot_be_typed_is_named(files):
    for name in ("Thumbs.db", "~$a.docx", " c.txt"):
        (files / name).write_bytes(b"\xd0\xcf\x11\xe0")
    [skipped] = tool(files)(query="refund")["not_searched"]
    assert skipped.startswith(" c.txt: Rename it")


def test_a_file_is_read_once_whoever_searches(files, monkeypatch):
    read, names = documents.read, []
    monkeypatch.setattr(documents, "read", lambda name, *data, **more: names.append(name) or read(name, *data, **more))
    for search in (tool(files), tool(files)):
        assert search(query="shipping")["matches"][0]["heading"] == "Two"
    assert names == ["a.md", "b.txt"]


def test_a_slow_build_gives_what_there_is_and_goes_on(files, monkeypatch):
    read, release = documents.read, threading.Event()
    monkeypatch.setattr(index, "WAIT_SECONDS", 0)
    monkeypatch.setattr(
        documents, "read", lambda name, data, **_: (name == "a.md" or release.wait()) and read(name, data)
    )
    search = tool(files)
    until(lambda: paths(search(query="refund")))
    assert search(query="password") == {"matches": [], "note": index.UNFINISHED}
    release.set()
    until(lambda: paths(search(query="password")))


def test_processes_build_one_index_together(files):
    for number in range(100):
        (files / f"{number}.txt").write_text(f"Item number{number}.")
    code = (
        "from pathlib import Path; from teamwright.toolbox.builtin import make_builtin;"
        "tool = make_builtin('documents', {'folder': 'files', 'max_results': 500}, Path.cwd());"
        "print(len(tool.function(query='item')['matches']))"
    )
    source = f"import sys; sys.path.insert(0, {str(Path(teamwright.__file__).parents[1])!r}); {code}"
    started = [
        subprocess.Popen([sys.executable, "-c", source], cwd=files.parent, stdout=subprocess.PIPE) for _ in "abc"
    ]
    assert [int(process.communicate(timeout=120)[0]) for process in started] == [100] * 3


def test_it_works_where_nothing_can_be_written(files):
    (files.parent / "database").write_text("Not a folder.")
    assert paths(tool(files)(query="refund")) == ["a.md"]


def test_among_very_many_texts_the_rare_words_decide(monkeypatch):
    monkeypatch.setattr(words, "MOST_SCORED", 3)
    texts = words.WordIndex(["a common text"] * 20 + ["a common zebra"])
    assert (texts.best("common zebra", 5), texts.best("common unheard", 2)) == ([20], [0, 1])


def test_embeddings_find_other_words_and_are_made_once(files, server):
    search = tool(files, **server.options)
    assert search(query="my parcel")["matches"][0]["heading"] == "Two"
    assert paths(search(query="my parcel", path="sub")) == ["sub/b.txt"]
    server.texts.clear()
    (files / "a.md").write_text("# One\nA refund takes a day.\n# Two\nShipping is free.")
    assert search(query="money back")["matches"][0]["text"] == "# One\nA refund takes a day."
    assert server.texts == ["a\nOne\n# One\nA refund takes a day.", "money back"]
    assert all("sk-not" not in str(request.headers) for request in server.requests)


def test_a_budget_needs_the_price_of_an_embedding_model(files, server):
    def load(budget=True, **embeddings):
        options = {"folder": "files", "embeddings": server.options["embeddings"] | embeddings}
        write(files.parent, [agent("a", tools=["d"])], [{"name": "d", "builtin": "documents", "options": options}])
        limit = {"budget_usd": "5/day"} if budget else {}
        return load_blueprint(Settings(root=files.parent, env={"OPENAI_API_KEY": KEY}, **limit))

    with pytest.raises(ConfigError, match="BUDGET_USD: cannot be enforced: the model 'small' of 'd' has no known"):
        load()
    assert load(budget=False) and load(price={"input": 2, "output": 0}) and load(model="text-embedding-3-small")


@pytest.mark.parametrize(
    ("key", "counted"), [("usage", {"index:d": 0.006, "local": 0.002}), ("other", {"index:d": 4.6e-05, "local": 4e-06})]
)
def test_a_caller_pays_for_its_query_and_not_for_the_index(files, server, key, counted):
    """Where the server reports no usage, the tokens are estimated."""
    server.usage_key = key
    embeddings = server.options["embeddings"] | {"price": {"input": 2, "output": 0}}
    tools = {"d": {"builtin": "documents", "options": {"folder": "files", "embeddings": embeddings}}}
    steps = {"a": [call("d", query="parcel"), say("Done.")]}
    with teams.serve(files.parent, [agent("a", tools=["d"])], steps, tools) as team:
        team.ask("a", "Hi")
        rows = team.http.get("/api/usage?by=caller").json()["usage"]
    assert {row["caller"]: row["counted_usd"] for row in rows} == counted


def test_a_file_of_unclear_encoding_is_named(files):
    (files / "short.txt").write_bytes("תודה רבה".encode("cp1255"))
    documents = tool(files)
    assert "Save it as UTF-8" in documents(path="short.txt")["note"]
    assert documents(query="refund")["not_searched"][0].startswith("short.txt: It is not UTF-8")
    assert tool(files, encoding="cp1255")(path="short.txt") == {"path": "short.txt", "text": "תודה רבה"}


@pytest.mark.parametrize("reply", [(401, {}, "No such key: the-secret-key"), (200, {}, "<html>")])
def test_words_answer_while_the_embeddings_server_fails(files, server, reply):
    working, server.reply = server.reply, lambda request: reply
    search = tool(files, embeddings=server.options["embeddings"] | {"api_key": "the-secret-key"})
    found = search(query="password")
    assert paths(found) == ["sub/b.txt"]
    assert "Only words were matched. The embeddings server failed" in found["note"] and "secret" not in found["note"]
    server.reply = working
    until(lambda: paths(search(query="login"))[:1] == ["sub/b.txt"])


@pytest.mark.parametrize("commands", [["check"], ["index", "check"]])
def test_commands_name_what_cannot_be_read(files, capsys, monkeypatch, commands):
    monkeypatch.setenv("OPENAI_MODEL", "offline")
    (files / "old.doc").write_bytes(b"\xd0\xcf\x11\xe0")
    write(
        files.parent, [agent("a", tools=["d"])], [{"name": "d", "builtin": "documents", "options": {"folder": "files"}}]
    )
    for command in commands:
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["--project", str(files.parent), command])
        said = capsys.readouterr().out
        assert "old.doc: It has a password or an older Office format" in said and "No problems" not in said
    assert (files.parent / "database/.search").exists() == ("index" in commands)


def test_the_process_that_reads_an_attached_file_imports_little():
    program = "import sys, teamwright.search.readers.apart; print('asyncio' in sys.modules)"
    above = Path(teamwright.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=above, text=True).strip() == "False"
