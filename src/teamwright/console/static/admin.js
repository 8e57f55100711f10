// The pages for admins. Each is read when it is opened.

import { before, call, path } from "./api.js";
import { button, fill, h, say } from "./dom.js";
import { inLine, reveal } from "./fields.js";
import { STATUS, cost } from "./format.js";
import { changes, decisionWord } from "./outcome.js";
import { usage } from "./usage.js";

const PAGE = 50;
const TONES = { completed: ".good", failed: ".bad", cancelled: "", approve: ".good", edit: ".good", reject: ".bad" };
const PAGES = {
  usage: ["Usage", usage],
  runs: ["Runs", runs],
  audit: ["Audit", audit],
  schedules: ["Schedules", schedules],
};

const moment = (iso) => iso && new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const tag = (kind, text = STATUS[kind]) => h(`span.tag${TONES[kind] ?? ".wait"}`, {}, text);
const runLink = (id, text) => h("a", { href: path`#/runs/${id}`, dir: "auto" }, text);
const note = (text) => text && h("p.muted", { dir: "auto" }, text);
const input = (label, name, attributes) =>
  h("label", {}, label, h("input", { name, autocomplete: "off", ...attributes }));

export function adminPage(wanted) {
  const name = Object.hasOwn(PAGES, wanted) ? wanted : "usage";
  const tabs = Object.entries(PAGES).map(([each, [title]]) =>
    h("a", { href: `#/admin/${each}`, "aria-current": each === name && "page" }, title),
  );
  const [title, content] = PAGES[name];
  return h("div.admin", {}, h("nav.tabs", { "aria-label": "Admin" }, tabs), h("h2.unseen", {}, title), content());
}

/** A table of the list `field` at `address(query)`. `columns` gives each heading's cell, and `filters` make the query. */
function listing({ field, address, columns, filters, none }) {
  const rows = h("tbody");
  const headings = Object.keys(columns).map((heading) => h("th", {}, heading));
  const table = h("table", { hidden: true }, h("thead", {}, h("tr", {}, headings)), rows);
  const status = h("p.muted", { role: "status" });
  const older = button("Show older", () => load(next), ".quiet");
  const onsubmit = (event) => (event.preventDefault(), load(null));
  const form = h("form.filters", { onsubmit, hidden: !filters }, filters, h("button", {}, "Filter"));
  const cells = (item) =>
    Object.entries(columns).map(([heading, cell]) => h("td", { "data-label": heading }, h("div", {}, cell(item))));
  let query;
  let next;
  let requests = 0;

  async function load(cursor) {
    const ticket = ++requests;
    const given = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
    if (!cursor) query = new URLSearchParams([...given, ["limit", PAGE]]);
    const page = await call(address(query) + before(cursor)).catch((error) => ({ error }));
    if (ticket !== requests) return;
    if (!cursor) fill(rows);
    rows.append(...(page[field] ?? []).map((item) => h("tr", {}, cells(item))));
    next = page.error ? cursor : page.next;
    if (cursor && !next) rows.lastChild.querySelector("a")?.focus({ preventScroll: true });
    older.hidden = !next;
    table.hidden = !rows.firstChild;
    say(status, page.error?.message ?? (table.hidden ? none : ""));
  }

  older.hidden = true;
  load(null);
  return [form, table, status, older];
}

function runs() {
  const statuses = Object.entries(STATUS).map(([value, label]) => h("option", { value }, label));
  function onsubmit(event) {
    event.preventDefault();
    location.hash = path`#/runs/${new FormData(event.target).get("id").trim()}`;
  }
  const [filters, ...list] = listing({
    field: "runs",
    address: (query) => `api/runs?${query}${query.has("of") ? "" : "&of=*"}`,
    filters: [
      input("Caller", "of"),
      h("label", {}, "Status", h("select", { name: "status" }, h("option", { value: "" }, "Any"), statuses)),
    ],
    none: "No runs match.",
    columns: {
      Request: ({ run, error }) => [
        runLink(run.id, run.message.slice(0, 140) || "Untitled"),
        note(error?.message.slice(0, 200)),
      ],
      Caller: ({ run }) => reveal(run.caller ?? ""),
      Agent: ({ run }) => run.agent_name,
      Status: ({ run }) => tag(run.status),
      Cost: ({ run }) => cost(run.usage) || (run.usage?.cost_usd === 0 ? "$0" : "Unknown"),
      Started: ({ run }) => moment(run.created_at),
    },
  });
  const byRunId = h("form.filters", { onsubmit }, input("Run id", "id", { required: true }), h("button", {}, "Open"));
  return [h("div.toolbar", {}, filters, byRunId), ...list];
}

function audit() {
  return listing({
    field: "audit",
    address: (query) => `api/audit?${query}`,
    filters: [
      input("Asked by", "requester"),
      input("Decided by", "decided_by"),
      input("Since", "since", { type: "date" }),
    ],
    none: "No decisions match.",
    columns: {
      Call: (entry) =>
        entry.erased
          ? [entry.tool, note("Erased")]
          : [runLink(entry.run_id, entry.tool), note(inLine(entry.arguments))],
      Decision: ({ decision, decided_by, reason, arguments: asked, edited_arguments }) => [
        tag(decision, decisionWord({ decision, by: decided_by })),
        note(edited_arguments && changes(asked, edited_arguments)),
        reason && note(h("q", {}, reason)),
      ],
      "Asked by": (entry) => reveal(entry.requester),
      "Decided by": (entry) => reveal(entry.decided_by),
      When: (entry) => moment(entry.decided_at),
    },
  });
}

function schedules() {
  return listing({
    field: "schedules",
    address: () => "api/schedules",
    none: "There are no schedules. Add them to config/nodes.json.",
    columns: {
      Schedule: ({ id, agent, message }) => [h("strong", {}, id), note(`${agent}: ${message.slice(0, 200)}`)],
      Times: ({ cron, timezone }) => [h("code", {}, cron), note(timezone)],
      Next: ({ next_at }) => moment(next_at),
      Last: ({ last_at, last_run, skipped }) => [
        h("p", {}, moment(last_at) ?? "Never"),
        last_run && runLink(last_run.id, tag(last_run.status)),
        note(skipped && `Skipped: ${skipped}`),
      ],
    },
  });
}
