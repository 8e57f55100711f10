// Everything that waits for this caller's decision, in any thread.

import { listPages, path } from "./api.js";
import { approvalCard } from "./approval.js";
import { button, byId, h, say, showList } from "./dom.js";
import { dotted, when } from "./format.js";
import { report } from "./notices.js";

const PAGE = 50;
const list = h("div.waiting");
const empty = h("p.muted", { hidden: true }, "Nothing is waiting for you.");
const older = button("Show older", showOlder, ".quiet");
let pages = 1;
let requests = 0;

export const inbox = h("div.inbox", { tabindex: -1 }, h("h2", {}, "Inbox"), empty, older, list);

function showOlder() {
  pages++;
  refreshInbox().catch(report);
}

function entry({ run, approval }) {
  const source = h("a", { href: path`#/runs/${run.id}`, dir: "auto" }, run.message.slice(0, 200) || "Untitled");
  const context = h("p.context", {}, source, h("span.muted", {}, dotted(run.agent_name, when(run.created_at))));
  return h("div", {}, context, approvalCard(run.id, approval, () => refreshInbox().catch(report)));
}

export async function refreshInbox() {
  const ticket = ++requests;
  const { items, more } = await listPages(`api/runs?status=awaiting_approval&limit=${PAGE}`, "runs", pages);
  const waiting = items.flatMap(({ run }) => run.approvals.map((approval) => ({ run, approval })));
  if (ticket !== requests) return;
  say(byId("inbox-count"), waiting.length ? `${waiting.length}${more ? "+" : ""}` : "");
  // Oldest first, so that a new card never pushes another under the pointer.
  showList(list, waiting.reverse(), ({ run, approval }) => `${run.id}/${approval.id}`, entry);
  empty.hidden = waiting.length > 0;
  older.hidden = !more;
}
