"""The console in a real browser, against a real server. Only the model is scripted."""

import base64
import json
import re
import shlex
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from console_browser import PHONE, WIDE, Console, chromium
from console_model import BREAK, Model, call, echo, serving, thought
from console_project import office, served
from rendering import render

pytestmark = pytest.mark.xdist_group("console")

Server = namedtuple("Server", "root url model keys")
# Each test is a caller of its own, with an empty history and inbox.
KEYS = [f"secret-number-{number:03}" for number in range(60)]
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SCRIPTED_SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40"><script>window.ran = true</script></svg>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    root, model = office(tmp_path_factory.mktemp("office") / "projects"), Model()
    callers = ",".join(f"caller{key[-3:]}:{key}" for key in KEYS)
    env = {"OPENAI_MODEL": "scripted", "OPENAI_API_KEY": "none", "API_KEYS": callers}
    with serving(model) as origin, served(root, "mounted:app", "/office", OPENAI_BASE_URL=origin, **env) as url:
        yield Server(root, url, model, iter(KEYS))


@pytest.fixture(scope="module")
def store(browser, tmp_path_factory):
    """A starter as a new user first runs it: offline, and without keys."""
    root = render(tmp_path_factory.mktemp("store") / "projects", "store", "shop")
    with served(root, OPENAI_MODEL="offline") as url:
        yield url


@pytest.fixture
def context(browser):
    with browser.new_context(viewport=WIDE, permissions=["clipboard-read", "clipboard-write"]) as context:
        yield context


@pytest.fixture
def model(server):
    yield server.model
    server.model.reset()


@pytest.fixture
def console(context, server):
    console = Console(context, server.url, next(server.keys)).open()
    yield console
    console.check()


@pytest.fixture
def shop(context, store):
    console = Console(context, store).open()
    yield console
    console.check()


def copied(console):
    expect(console.page.locator("#toast")).to_contain_text("Copied")
    return console.page.evaluate("navigator.clipboard.readText()")


def test_a_starter_answers_an_example_and_says_that_it_is_offline(shop):
    expect(shop.page).to_have_title("shop · Agent Tester")
    expect(shop.page.get_by_text("No real model is answering")).to_be_visible()
    shop.button("Which products are low on stock?").click()
    shop.reaches("completed")
    expect(shop.turn.locator(".author")).to_have_text("inventory_agent")
    expect(shop.opened_row("low_stock")).to_contain_text("Result")
    expect(shop.node("inventory_agent")).to_have_attribute("data-state", "took part")
    expect(shop.node("sales_agent")).to_have_attribute("data-state", "")


def test_a_refused_config_shows_a_banner_until_it_is_fixed(console, server):
    nodes, banner = server.root / "config" / "nodes.json", console.page.locator("#config-error")

    def save(text):
        nodes.write_text(text)
        console.page.request.post(urljoin(console.url, "/reload"))
        console.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    good = nodes.read_text()
    save(good.replace('"lookup"', '"lokup"'))
    expect(banner.get_by_text("lokup")).to_be_visible()
    expect(console.page.locator("#offline")).to_be_hidden()
    save(good)
    expect(banner).to_be_hidden()


def test_chat_streams_markdown_and_keeps_the_thread(console, model):
    gate = model.gate()
    model.on("What is in stock?", call("clerk", task="Count it", final=True))
    model.on("Count it", ["We have **tents**", gate, ".\n\n|Item|Units|\n|-|-:|\n|Tent|4|\n\n```\na < b\n```"])
    console.button("What is in stock?").click()
    expect(console.answer.locator("strong")).to_have_text("tents")
    expect(console.node("clerk")).to_have_attribute("data-state", "working")
    expect(console.button("Send")).to_be_disabled()
    gate.set()
    console.reaches("completed")
    expect(console.answer.get_by_role("cell", name="4")).to_have_css("text-align", "right")
    expect(console.answer.locator("pre")).to_have_text("a < b")
    expect(console.turn).to_contain_text("2 model calls · 2,560 tokens · $0.004")

    model.on("And\nthen?", "Nothing.")
    console.message.fill("And")
    console.message.press("Shift+Enter")
    console.message.press_sequentially("then?\n")
    expect(console.answer).to_contain_text("Nothing.")
    assert "What is in stock?" in json.dumps(model.requests[-1])
    expect(console.page.locator("#history-list a")).to_have_text(re.compile(r"What is in stock\?2 turns"))


def test_a_retried_reply_is_not_shown_twice(console, model):
    first, second = model.gate(), model.gate()
    console.ask(model.on("Try", ["Once ", first, BREAK, "only", second]))
    expect(console.answer.locator(".prose")).to_have_text("Once")
    first.set()
    expect(console.answer.locator(".prose")).to_have_text("Once only")
    expect(console.row("Model call retried")).to_be_visible()


def test_a_reload_picks_the_run_up_again(console, model):
    first, second = model.gate(), model.gate()
    console.ask(model.on("Slowly", call("lookup", key="a"), [first, call("lookup", key="b")], ["So far", second, "."]))
    expect(console.row("lookup")).to_have_count(1)
    console.page.reload()
    expect(console.row("lookup")).to_have_count(1)
    expect(console.answer).to_contain_text("clerk is working")
    first.set()
    expect(console.answer.locator(".prose")).to_have_text("So far")
    second.set()
    console.reaches("completed")
    expect(console.row("lookup")).to_have_count(2)
    assert len(model.requests) == 3


def test_stop_cancels_and_frees_the_thread(console, model):
    console.ask(model.on("Go on", ["Well", model.gate()]))
    expect(console.answer).to_contain_text("Well")
    console.button("Stop").click()
    console.reaches("cancelled")
    expect(console.node("clerk")).to_have_attribute("data-state", "took part")
    console.ask(model.on("Again", "Here."))
    expect(console.answer).to_contain_text("Here.")


def test_the_timeline_nests_delegations_and_marks_parallel_work(console, model):
    gate = model.gate()
    both = [thought("Two jobs."), call("clerk", task="Find it"), call("writer", task="Draft it")]
    model.on("Find it", [gate, call("lookup", key="tent")], "Found.")
    model.on("Draft it", [gate, "A draft."])
    model.on("Review this answer by", call("final_answer", accepted=True, feedback="Reads well."))
    console.ask(model.on("Do both", both, "Both done."), "boss")
    expect(console.turn.locator(".activity li")).to_have_text(["clerk is working", "writer is working"])
    gate.set()
    console.reaches("completed")
    expect(console.row("parallel").locator(".name")).to_have_text(["clerk", "writer"])
    expect(console.timeline.locator(".agent .agent .tool")).to_contain_text("lookup")
    expect(console.timeline.locator(".agent .agent .agent")).to_contain_text("critic")
    expect(console.opened_row("lookup").locator(".value")).to_have_text(["keytent", "foundtent"])
    expect(console.opened_row("reasoning")).to_contain_text("Two jobs.")
    expect(console.opened_row("accepted")).to_contain_text("Reads well.")


def test_a_structured_answer_shows_as_fields(console, model):
    answer = call("final_answer", summary="__init__", total_due=12.5, rows=[{"item": "Tent", "units": 4}])
    console.ask(model.on("Report", answer), "reporter")
    expect(console.answer.locator("dt")).to_have_text(["Summary", "Total due", "Rows"])
    expect(console.answer.locator("dd").first).to_have_text("__init__")
    expect(console.answer.get_by_role("cell")).to_have_text(["Tent", "4"])


def test_a_failure_says_what_to_do_and_can_be_asked_again(console, model):
    console.ask("Unscripted")
    console.reaches("failed")
    expect(console.answer).to_contain_text("No such model.")
    expect(console.answer).to_contain_text("config/openai_config.json")
    console.button("Ask again").click()
    expect(console.message).to_have_value("Unscripted")


def test_text_below_a_guardrail_is_withheld(console, model):
    console.ask(model.on("Tell", call("lookup", key="classified"), "It is classified."), "guarded")
    expect(console.answer).to_contain_text("A guardrail stopped the run")
    expect(console.opened_row("lookup")).to_contain_text("An output guardrail covers this step")
    expect(console.row("blocked")).to_be_visible()
    expect(console.page.locator("body")).not_to_contain_text("classified")


def test_a_refused_question_is_kept(console):
    console.ask(text := "x" * 200_001)
    expect(console.page.locator("#composer-error")).to_contain_text("200,000")
    assert console.message.input_value() == text
    console.was_refused(413)


def test_approve(console, model):
    console.ask(model.on("Pay", call("pay", account=7, amount=10, memo="a\u202eb"), echo), "billing")
    expect(console.answer.locator(".arguments dd")).to_have_text(["7", "10", "a⟨U+202E⟩b"])
    expect(console.node("billing")).to_have_attribute("data-state", "waiting")
    console.page.reload()
    console.button("Approve").dblclick()
    expect(console.answer).to_contain_text("paid 10 to 7")
    expect(console.row("approved")).to_be_visible()


def test_edit_shows_errors_in_place_and_keeps_long_numbers_exact(console, model):
    account = 2**53 + 1
    console.ask(model.on("Pay", call("pay", account=account, amount=10), echo), "billing")
    console.button("Edit").click()
    editor, problem = console.page.get_by_label("Arguments"), console.answer.get_by_role("alert")
    original = editor.input_value()
    for amount, complaint in [(": ten", "not valid JSON"), (': "ten"', "amount")]:
        editor.fill(original.replace(": 10", amount))
        console.button("Approve with changes").click()
        expect(problem).to_contain_text(complaint)
    console.was_refused(422)
    editor.fill(original.replace(": 10", ": 5"))
    console.button("Approve with changes").click()
    expect(console.answer).to_contain_text(f"paid 5 to {account}")


def test_reject_a_delegation_with_a_reason(console, model):
    console.ask(model.on("Sue", call("lawyer", task="File it"), echo), "boss")
    expect(console.answer).to_contain_text("boss wants to hand a task to lawyer")
    console.page.get_by_label("Reason").fill("Too costly")
    console.button("Reject").click()
    console.reaches("completed")
    expect(console.answer).to_contain_text("Too costly")


def test_the_inbox_holds_what_other_clients_left_waiting(console, model):
    model.on("Pay two", [call("pay", account=1, amount=1), call("pay", account=2, amount=2)], "Paid.")
    model.on("Ship", call("ship", parcel="a"), call("ship", parcel="a"), echo)
    paying = console.api("agent", agent_name="billing", message="Pay two")["run"]["id"]
    console.api("agent", agent_name="clerk", message="Ship")
    console.page.get_by_role("link", name="Inbox").click()
    cards = console.page.locator(".approval")
    expect(console.page.locator("#inbox-count")).to_have_text("3")
    expect(cards.last).to_contain_text("may or may not have taken effect")
    for left, decision in [(2, "Approve"), (1, "Approve"), (0, "Reject")]:
        console.button(decision).first.click()
        expect(cards).to_have_count(left)
    expect(console.page.get_by_text("Nothing is waiting")).to_be_visible()
    console.open(f"#/runs/{paying}").reaches("completed")
    expect(console.row("approved")).to_have_count(2)


def test_a_double_click_decides_one_card_even_while_other_work_goes_on(console, model):
    model.on("Pay two", [call("pay", account=1, amount=1), call("pay", account=2, amount=2)])
    model.on("Count", ["Counting", model.gate()])
    model.on("Do both", [call("billing", task="Pay two"), call("clerk", task="Count")])
    console.api("runs", agent_name="boss", message="Do both")
    console.page.get_by_role("link", name="Inbox").click()
    cards = console.page.locator(".approval")
    expect(cards).to_have_count(2)
    console.button("Approve").first.click()
    expect(cards).to_have_count(1)
    console.button("Approve").dispatch_event("click", {"detail": 2})
    assert cards.get_attribute("aria-busy") is None
    assert sum("/approvals/" in url for url in console.requested) == 1


def test_a_decision_made_elsewhere_shows_up(console, model):
    console.ask(model.on("Pay", call("pay", account=7, amount=10), echo), "billing")
    console.reaches("awaiting_approval")
    run = console.api("runs")["runs"][0]["run"]
    console.api(f"runs/{run['id']}/approvals/{run['approvals'][0]['id']}", decision="approve")
    expect(console.answer).to_contain_text("paid 10 to 7")
    expect(console.button("Approve")).to_have_count(0)


def test_upload(console, model):
    files = [
        {"name": name, "mimeType": "image/png", "buffer": data} for name, data in [("a.png", PNG), ("b.png", b"?")]
    ]
    with console.page.expect_file_chooser() as chooser:
        console.button("Attach images").click()
    chooser.value.set_files(files)
    expect(console.page.locator("#composer-error")).to_contain_text("b.png was not attached")
    console.ask(model.on("Look", "A dot."), "boss")
    console.reaches("completed")
    assert json.dumps(model.requests).count(f"data:image/png;base64,{base64.b64encode(PNG).decode()}") == 1
    expect(console.turn.get_by_alt_text("Attached image")).to_be_visible()
    expect(console.page.locator("#attachments li")).to_have_count(0)


def test_artifacts_show_and_download(console, model):
    saves = [call("save", name="chart.svg", text=SCRIPTED_SVG), call("save", name="a.html", text="<b>hello</b>")]
    console.ask(model.on("Draw", saves, "See [the page](a.html)."))
    expect(console.answer.get_by_alt_text("chart.svg")).to_have_js_property("naturalWidth", 90)
    for control in ("Download a.html", "the page"):
        with console.page.expect_download() as download:
            console.button(control).click()
        assert (download.value.suggested_filename, download.value.path().read_text()) == ("a.html", "<b>hello</b>")
    assert console.page.evaluate("window.ran") is None


def test_an_artifact_opened_by_its_address_is_only_a_download(console, model, context):
    model.on("Draw", call("save", name="chart.svg", text=SCRIPTED_SVG), "Drawn.")
    run = console.api("agent", agent_name="clerk", message="Draw")["run"]
    tab = context.new_page()
    tab.set_extra_http_headers({"Authorization": f"Bearer {console.key}"})
    with tab.expect_download(), tab.expect_response(re.compile("artifacts")) as response:
        tab.evaluate("url => { location.href = url }", f"{console.url}api/runs/{run['id']}/artifacts/chart.svg")
    assert "sandbox" in response.value.headers["content-security-policy"]
    assert (tab.url, tab.evaluate("window.ran")) == ("about:blank", None)


def test_hostile_markup_stays_text(console, model):
    elsewhere = console.url.replace("/office/", "/elsewhere.png")
    markup = f'<img src="{elsewhere}" onerror="window.ran=1"><script>window.ran=1</script>'
    links = f"[a](javascript:window.ran=1) [b](data:text/html,x) [c](//127.0.0.1/) ![pixel]({elsewhere})"
    model.on(markup, [thought(markup), call("pay", account=1, amount=1, memo=markup)], f"{markup}\n\n{links}")
    console.ask(markup, "billing")
    expect(console.answer.locator(".arguments")).to_contain_text(markup)
    console.page.get_by_label("Reason").fill(markup)
    console.button("Reject").click()
    expect(console.answer.locator("a[href]")).to_have_text(["pixel"])
    for summary in console.timeline.locator("summary").all():
        summary.click()
    for place in (
        console.answer,
        console.timeline,
        console.turn.locator(".question"),
        console.page.locator("#history"),
    ):
        expect(place).to_contain_text("<img src=")
    expect(console.page.locator(".columns").locator("img, script")).to_have_count(0)
    assert console.page.evaluate("window.ran") is None


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_another_site_cannot_start_approve_or_frame(shop, context):
    runs = shop.api("runs")["runs"]
    tab = context.new_page()
    post = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body: JSON.stringify(body)}).catch(() => {})"
    attempts = {
        "agent": {"agent_name": "sales_agent", "message": "Hello"},
        "runs": {"agent_name": "sales_agent", "message": "Hello"},
        "runs/any/approvals/any": {"decision": "approve"},
    }
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), OtherSite)) as origin:
        tab.goto(origin)
        for path, body in attempts.items():
            with tab.expect_response(f"{shop.url}api/{path}") as response:
                tab.evaluate(post, [f"{shop.url}api/{path}", body])
            assert response.value.status == 403
        with tab.expect_console_message(lambda line: "frame-ancestors" in line.text):
            tab.set_content(f'<iframe src="{shop.url}"></iframe>')
        tab.set_content(f'<a href="{shop.url}#/inbox">A shared link still works</a>')
        tab.get_by_role("link").click()
        expect(tab.get_by_text("Nothing is waiting")).to_be_visible()
    assert shop.api("runs")["runs"] == runs


def test_the_key_is_asked_for_and_can_be_forgotten(context, server, model):
    console = Console(context, server.url).open()
    field = console.page.get_by_label("API key")
    field.fill("wrong")
    field.press("Enter")
    expect(console.page.get_by_text("did not accept that key")).to_be_visible()
    field.fill(f" {next(server.keys)} ")
    field.press("Enter")
    console.ask(model.on("Hello", "Hi."))
    console.reaches("completed")
    console.button("Sign out").click()
    expect(field).to_be_visible()
    console.was_refused(401)
    console.check()


def test_links_curl_and_deleting(console, model):
    console.ask(model.on(question := "It's $(this) `one`", "Yes."))
    console.reaches("completed")
    console.button("Copy as curl").click()
    command = shlex.split(copied(console))
    assert command[:4] == ["curl", f"{console.url}api/agent", "-H", "Authorization: Bearer $API_KEY"]
    assert json.loads(command[-1]) == {"agent_name": "clerk", "message": question}
    console.page.reload()
    console.button("Copy link").click()
    link = copied(console)
    console.page.get_by_role("link", name="New thread").click()
    expect(console.turn).to_have_count(0)
    console.button("Runs").click()
    console.page.get_by_role("link", name="Completed").click()
    expect(console.page).to_have_url(link)
    console.page.once("dialog", lambda dialog: dialog.accept())
    console.button("Delete thread").click()
    expect(console.page.locator("#history-list a")).to_have_count(0)
    console.page.goto(link)
    expect(console.page.get_by_text("This link cannot be opened")).to_be_visible()
    console.was_refused(404)


def test_a_phone_shows_one_pane_and_never_scrolls_sideways(console, model):
    console.page.set_viewport_size(PHONE)
    wide = f"{'word' * 60}\n\n{'|column' * 12}|\n{'|-' * 12}|\n\n```\n{'code ' * 60}\n```"
    console.ask(model.on("long" * 60, call("lookup", key="k" * 300), wide))
    expect(console.answer.locator("table")).to_be_visible()
    expect(console.timeline).to_be_hidden()
    console.turn.get_by_role("button", name="Timeline").click()
    expect(console.opened_row("lookup")).to_contain_text("Result")
    expect(console.message).to_be_hidden()
    overflow = "panes => panes.map(pane => pane.scrollWidth - pane.clientWidth)"
    assert console.page.locator("body, #scroller, #composer, #inspector, #history").evaluate_all(overflow) == [0] * 5


def test_a_long_thread_and_a_long_run_are_drawn_once(console, model):
    model.on("Turn", "A **short** answer.")
    runs = [console.api("agent", agent_name="clerk", message=f"Turn {n}", identifier="long")["run"] for n in range(200)]
    console.open(f"#/runs/{runs[3]['id']}")
    expect(console.page.locator(".turn strong")).to_have_count(200)
    expect(console.page.get_by_text("Turn 3", exact=True)).to_be_in_viewport()
    assert sum(url.endswith("markdown") for url in console.requested) <= 4
    assert sum(url.endswith("events") for url in console.requested) == 1

    gate = model.gate()
    batch = [call("lookup", key=str(number)) for number in range(25)]
    console.ask(model.on("Many", batch, [gate, *batch], *[batch] * 8, "All found."))
    expect(console.timeline.locator(".tool:not(.running)")).to_have_count(25)
    drawn = console.page.locator(".turn strong, #timeline .tool")
    drawn.evaluate_all("nodes => nodes.forEach(node => { node.kept = true })")
    gate.set()
    expect(console.answer.get_by_text("All found.")).to_be_in_viewport()
    expect(console.timeline.locator(".tool")).to_have_count(250)
    assert drawn.evaluate_all("nodes => nodes.filter(node => node.kept).length") == 225
