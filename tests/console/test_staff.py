"""Deciding, signing in and the admin's pages, in a real browser."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.console_browser import PHONE, PNG, Console
from tests.support.console_fixtures import *  # noqa: F403
from tests.support.console_fixtures import ADMIN_KEY, APPROVER_KEY
from tests.support.console_model import call, echo, tool_results

MARKUP = "<img src=x onerror=alert(1)>"
LETTER = call("post", text="Dear Ann,\r\nSorry.", to={"street": "Elm"}, copies=["Bo"])


def poll(console):
    console.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def ask(console, message, agent="billing", **more):
    return console.api("agent", agent_name=agent, message=message, **more)["run"]


def decide(console, run, decision, place=0, **more):
    console.api(f"runs/{run['id']}/approvals/{run['approvals'][place]['id']}", decision=decision, **more)


def tops(cards):
    return cards.evaluate_all("cards => cards.map(card => card.getBoundingClientRect().top)")


def cards_in(console, link="#/inbox"):
    return console.open(link).page.locator(".approval")


def press(card, name):
    card.get_by_role("button", name=name, exact=True).click()


def sign_in(console, key):
    console.page.get_by_label("API key").fill(key)
    console.button("Continue").click()
    expect(console.page.locator("#caller")).to_be_visible()


def customer_of(console, context, name):
    return Console(context, console.url, console.api("tokens", user={"id": name})["token"])


def test_cards_stay_put_and_say_who_decided_and_what_came_of_it(console, model):
    runs = [ask(console, model.on(f"Pay {n}.", call("pay", account=1, amount=n), "Done.")) for n in (5, -1, 6, 7, 999)]
    cards = cards_in(console)
    expect(cards.locator("dd").filter(has_not_text=re.compile("^1$"))).to_contain_text(["5", "-1", "6", "7", "999"])
    before = tops(cards)
    decide(console, runs[0], "edit", arguments={"account": 1, "amount": 4}, reason=MARKUP * 20)
    decide(console, runs[1], "approve")
    console.api(f"runs/{runs[2]['id']}/cancel", any=1)
    console.page.request.delete(
        f"{console.url}api/threads/{runs[3]['thread_id']}", headers={"Authorization": f"Bearer {console.key}"}
    )
    ask(console, "Pay 5.")
    poll(console)
    expect(cards.nth(0)).to_contain_text(re.compile("Approved with changes by caller.*<img.*paid 4 to 1.*from 5 to 4"))
    expect(cards.nth(1)).to_contain_text(re.compile("Approved, but it failed.*pay failed.*The bank refused it"))
    for closed in (2, 3):
        expect(cards.nth(closed)).to_contain_text("The run ended before anyone decided.")
    expect(cards).to_have_count(6)
    assert tops(cards)[:5] == before
    console.button("Approve").first.dblclick()
    expect(cards.nth(4)).to_contain_text("pay succeeded: paid 999 to 1")
    expect(cards.nth(4)).to_be_focused()
    assert sum("/approvals/" in url for url in console.requested) == 1
    console.button("Clear decided").click()
    expect(cards).to_have_count(1)
    console.was_refused(404)


def test_an_edit_is_kept_past_the_first_page(console, model):
    run = ask(console, model.on("Pay all", [call("pay", account=n, amount=1) for n in range(52)]))
    cards = cards_in(console)
    expect(cards).to_have_count(50)
    console.button("Show newer").click()
    for card in (cards.nth(51), cards.first):
        press(card, "Edit")
        card.get_by_label("amount").fill("77")
    before = tops(cards)
    first = console.api("approvals")["approvals"][0]
    decide(console, {"id": run["id"], "approvals": [first]}, "reject")
    poll(console)
    expect(cards.first).to_contain_text("pay did not run")
    assert tops(cards) == before
    assert [field.input_value() for field in cards.get_by_label("amount").all()] == ["77", "77"]


def test_cards_in_the_chat_stay_put_while_the_run_goes_on(console, model):
    console.page.set_viewport_size({"width": 1200, "height": 600})
    model.on("Pay two", [call("pay", account=1, amount=5), call("pay", account=2, amount=999)])
    model.on("Count", [gate := model.gate(), call("ship", parcel="a")], call("ship", parcel="a"))
    console.ask(model.on("Do both", [call("billing", task="Pay two"), call("clerk", task="Count")]), "boss")
    cards = console.page.locator(".approval")
    expect(cards).to_have_count(2)
    console.button("Approve").last.hover()
    before = tops(cards)
    decide(console, console.api("runs")["runs"][0]["run"], "approve")
    expect(cards.first).to_contain_text("pay has no result yet")
    gate.set()
    expect(cards.first).to_contain_text("pay succeeded")
    expect(cards).to_have_count(3)
    console.reaches("awaiting_approval")
    assert tops(cards)[:2] == before


def test_a_card_shows_the_request_in_its_conversation(console, model, context):
    customer = customer_of(console, context, "ann")
    ask(customer, model.on(f"My kettle broke {MARKUP}", "Shall I write to you?"), thread_id="t")
    ask(customer, model.on(request := "Yes please, " + "and soon " * 60 + "the end", LETTER), thread_id="t")
    sam = Console(context, console.url, APPROVER_KEY).open("#/inbox")
    entry = sam.page.locator(".waiting > div", has_text=":ann")
    expect(entry.locator(".talk dd")).to_have_text([f"My kettle broke {MARKUP}", "Shall I write to you?", request])
    expect(entry.locator(".approval")).to_contain_text(re.compile("2 h left.*Posts a letter."))
    expect(sam.page.locator("#admin-link")).to_be_hidden()
    sam.check()


def test_the_inbox_renders_only_the_teams_markdown_and_has_its_name_on_a_phone(console, model, context):
    customer = customer_of(console, context, "di")
    ask(customer, model.on("My **kettle**", f"It is **late**. {MARKUP}\u202e&#x202D;\n\n- One\n- Two"), thread_id="t")
    ask(customer, model.on("Write to _me_", LETTER), thread_id="t")
    sam = Console(context, console.url, APPROVER_KEY)
    sam.page.set_viewport_size(PHONE)
    talk = sam.open("#/inbox").page.locator(".waiting > div", has_text=":di").locator(".talk")
    # Read once, since a card must have its final height when it appears.
    assert talk.evaluate("talk => [...talk.querySelectorAll('strong, em, li, img')].map(one => one.textContent)") == [
        "late",
        "One",
        "Two",
    ]
    expect(talk.locator("dd")).to_contain_text(["My **kettle**", f"{MARKUP}⟨U+202E⟩⟨U+202D⟩", "Write to _me_"])
    shown = sam.page.get_by_role("navigation", name="Panes").get_by_role("button", pressed=True)
    expect(shown).to_have_text("Inbox")
    sam.open("#/")
    expect(shown).to_have_text("Chat")
    sam.check()


def test_an_approver_sees_the_files_and_the_other_turns_but_not_their_steps(console, model, context):
    customer, photo = customer_of(console, context, "cy"), f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    first = ask(customer, "Unscripted", thread_id="t", images=[photo])
    receipt = {"name": "receipt.txt", "data": "NDA="}
    ask(customer, model.on("Refund", call("pay", account=2, amount=3), "Paid."), thread_id="t", files=[receipt])
    sam = Console(context, console.url, APPROVER_KEY).open("#/inbox")
    entry = sam.page.locator(".waiting > div", has_text=":cy")
    entry.get_by_role("button", name="receipt.txt").scroll_into_view_if_needed()
    expect(entry.get_by_role("img")).to_have_attribute("src", photo)
    entry.get_by_role("link").click()
    sam.button("Edit").click()
    sam.page.get_by_label("amount").fill("2")
    later = ask(customer, model.on("Any news?", "Not yet."), thread_id="t", images=[photo])
    poll(sam)
    expect(sam.answer).to_contain_text("Not yet.")
    expect(sam.page.locator(".turn .inspect")).to_have_count(1)
    sam.check()
    sam.button("Approve with changes").click()
    expect(sam.page.locator(".approval")).to_contain_text("paid 2 to 2")
    elsewhere = ask(customer, "Unscripted", images=[photo])
    closed = [f"runs/{first['id']}/events", *(f"runs/{run['id']}/files/1" for run in (later, elsewhere))]
    assert [sam.api(path)["error"]["code"] for path in closed] == ["not_found"] * 3


def test_the_time_left_counts_down(console, model):
    ask(console, model.on("Write", LETTER))
    console.page.clock.install()
    card = cards_in(console)
    expect(card).to_contain_text("2 h left")
    console.page.clock.fast_forward("02:19:30")
    expect(card).to_contain_text(re.compile("(10|9) min left"))


def test_an_unknown_outcome_names_its_buttons_by_their_effect(console, model):
    console.ask(model.on("Ship", call("ship", parcel="a"), call("ship", parcel="a"), echo))
    card = console.answer.locator(".approval")
    expect(card.get_by_role("button")).to_have_text(["Run the new call", "Edit", "Do not run it"])
    expect(card.locator(".primary")).to_have_count(0)
    press(card, "Do not run it")
    expect(card).to_contain_text("ship was not run again")


@pytest.mark.parametrize(
    ("approval", "names"),
    [
        ({"decisions": ["edit"]}, ["Edit"]),
        ({"kind": "unknown_outcome", "decisions": ["approve", "reject"]}, ["Run it again", "Do not run it again"]),
    ],
)
def test_a_card_offers_only_the_decisions_that_are_allowed(console, approval, names):
    draw = """async (approval) => {
      const { Card } = await import(new URL("console/approval.js", location));
      const usual = { kind: "tool", agent: "g", tool: "pay", arguments: {}, in_doubt: [] };
      document.body.prepend(new Card("r", { ...usual, ...approval }, "awaiting_approval").element);
    }"""
    console.page.evaluate(draw, approval)
    expect(console.page.locator(".approval").get_by_role("button")).to_have_text(names)


def test_the_form_follows_the_schema_and_the_chat_keeps_the_record(console, model):
    console.ask(model.on("Write", LETTER, "Posted."), "billing")
    card = console.page.locator(".approval")
    card.get_by_label("Reason").fill("Wrong floor")
    press(card, "Edit")
    expect(card.get_by_label("text")).to_have_value("Dear Ann,\nSorry.")
    for typed, complaint in [("two", "floor must be a number"), ("2.5", "do not fit")]:
        card.get_by_label("floor").fill(typed)
        press(card, "Approve with changes")
        expect(card.get_by_role("alert")).to_contain_text(complaint)
    console.was_refused(422)
    card.get_by_label("floor").fill(str(floor := 2**53 + 1))
    card.get_by_label("speed").select_option("fast")
    press(card, "Add to copies")
    card.get_by_label("copies 2", exact=True).fill('Cy "C"')
    press(card, "Remove copies 1")
    press(card, "Approve with changes")
    console.reaches("completed")
    note, result = tool_results(model.requests[-1])[-1].split("\n")
    assert "Wrong floor" in note
    assert json.loads(result) == ["Dear Ann,\r\nSorry.", {"street": "Elm", "floor": floor}, ['Cy "C"'], "fast", False]
    console.ask(model.on("Thanks", "Welcome."))
    expect(console.answer).to_contain_text("Welcome.")
    console.page.reload()
    expect(card).to_contain_text(re.compile("Approved with changes by caller.*Wrong floor.*post succeeded"))


def test_a_failure_after_a_payment_says_that_it_was_paid(console, model):
    console.ask(model.on("Pay", call("pay", account=7, amount=10), []), "billing")
    console.button("Approve").click()
    console.reaches("failed")
    expect(console.answer.locator(".effects")).to_contain_text(re.compile("could repeat.*pay succeeded.*paid 10 to 7"))


def test_a_refused_key_leaves_nothing_for_the_next_caller(context, server, model):
    console, removed = Console(context, server.url).open(), next(server.keys)
    sign_in(console, removed)
    console.ask(model.on("My salary", "Noted."))
    console.reaches("completed")

    def as_if_removed(route):
        gone = removed in route.request.headers.get("authorization", "")
        route.continue_(headers={**route.request.headers, "authorization": "Bearer gone"} if gone else None)

    console.page.route("**/api/agent", as_if_removed)
    console.ask("My bonus")
    expect(console.page.get_by_text("no longer accepted")).to_be_visible()
    sign_in(console, key := next(server.keys))
    expect(console.page.locator("#caller")).to_have_text(f"caller{key[-3:]}")
    expect(console.message).to_have_value("")
    left = console.page.content() + console.page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert not re.search(f"salary|bonus|{removed}", left) and console.page.url == server.url
    assert sum(url.endswith("api/agent") for url in console.requested) == 2


def test_an_approver_follows_a_notifications_link_through_signing_in(console, model, context):
    run = ask(customer_of(console, context, "bo"), model.on("Refund", call("pay", account=2, amount=3), "Refunded."))
    sam = Console(context, console.url).open(f"#/runs/{run['id']}")
    sign_in(sam, APPROVER_KEY)
    expect(sam.page.get_by_text("A conversation of")).to_contain_text(":bo")
    expect(sam.message).to_be_hidden()
    expect(sam.button("Delete thread")).to_be_hidden()
    sam.button("Approve").click()
    expect(sam.answer).to_contain_text(re.compile("Approved by sam.*Refunded."))


def test_an_admin_reads_usage_runs_the_audit_and_schedules(console, model, context):
    customer = customer_of(console, context, MARKUP)
    caller = customer.api("agents")["caller"]
    failed = [ask(customer, f"Unscripted {MARKUP}", "reporter") for _ in range(3)]
    customer.api(f"runs/{failed[0]['id']}/feedback", rating="down")
    waiting = ask(customer, model.on("Refund", call("pay", account=2, amount=3), "No."))
    decide(Console(context, console.url, APPROVER_KEY), waiting, "reject", reason=MARKUP)
    root = Console(context, console.url, ADMIN_KEY).open()
    page, rows = root.page, root.page.locator(".admin tbody tr")

    def go(tab):
        page.get_by_role("link", name=tab, exact=True).click()

    go("Admin")
    expect(page.get_by_label("Failures by caller").locator("li").first).to_have_text(f"{caller}3 of 4 runs")
    expect(page.get_by_label("Ratings by agent").locator("li")).to_have_text(["reporter0 up, 1 down"])
    root.button("7 days").click()
    days = page.get_by_label("Cost by day").get_by_role("img")
    expect(days).to_have_count(7)
    assert max(bar.bounding_box()["height"] for bar in days.locator("span").all()) > 100
    page.set_viewport_size(PHONE)
    go("Schedules")
    expect(rows).to_contain_text([re.compile("leap.*Feb 29.*Never")])
    go("Audit")
    page.get_by_label("Asked by").fill(caller)
    root.button("Filter").click()
    expect(rows).to_contain_text([re.compile("pay.*amount: 3.*Rejected<img.*sam")])
    assert page.locator("body, #scroller").evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)") == [0, 0]
    go("Runs")
    page.get_by_label("Caller", exact=True).fill(caller)
    page.get_by_role("combobox", name="Status").select_option("failed")
    root.button("Filter").click()
    expect(rows).to_have_count(3)
    rows.get_by_role("link").first.click()
    expect(root.answer).to_contain_text("No such model.")
    root.open(f"#/runs/{waiting['id']}")
    expect(root.answer).to_contain_text("Rejected by sam")
    root.check()
