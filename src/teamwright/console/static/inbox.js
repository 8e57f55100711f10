// Everything that waits for this caller's decision, whoever has asked.
// Cards are only ever added at the end, and go only when this person clears them.

import { after, call, listPages, path } from "./api.js";
import { Card } from "./approval.js";
import { attachment } from "./attachments.js";
import { button, byId, h, say } from "./dom.js";
import { reveal } from "./fields.js";
import { count, dotted, when } from "./format.js";
import { pretty } from "./json.js";
import { allRendered, markdown } from "./markdown.js";
import { report } from "./notices.js";

const PAGE = 50;
const EARLIER_TURNS = 3;
const FOLLOW_MS = 500;
const FOLLOW_TRIES = 10;
const list = h("div.waiting");
const empty = h("p.muted", { hidden: true }, "Nothing is waiting for you.");
const newer = button("Show newer", showNewer, ".quiet");
const clear = button("Clear decided", clearDecided, ".quiet");
/** By approval: `{element, card}`. */
const entries = new Map();
let pages = 1;
let refreshing = Promise.resolve();

newer.hidden = clear.disabled = true;
export const inbox = h("div.inbox", { tabindex: -1 }, h("header", {}, h("h2", {}, "Inbox"), clear), list, empty, newer);

const keyOf = ({ run_id, id }) => `${run_id}/${id}`;

function showNewer() {
  pages++;
  refreshInbox().catch(report);
}

export function clearDecided() {
  for (const [key, { element, card }] of entries) {
    if (card.open) continue;
    element.remove();
    entries.delete(key);
  }
  clear.disabled = true;
  inbox.focus({ preventScroll: true });
}

/** A thread may be deleted at any time. */
const unlessGone = (request) => request.catch((error) => (error.status === 404 ? null : Promise.reject(error)));
const approvalsOf = (runId) => unlessGone(call(path`api/runs/${runId}/approvals`));

const line = (speaker, text, style = "") =>
  h(`div${style}`, {}, h("dt", {}, speaker), h("dd.literal", { dir: "auto", tabindex: 0 }, reveal(text)));

/** The team's words, as the user saw them. */
function prose(text) {
  const element = markdown(reveal(text));
  // Markdown can also spell an invisible character, as in `&#x202E;`.
  element.addEventListener("rendered", () => {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) texts.currentNode.data = reveal(texts.currentNode.data);
  });
  return h("div", {}, h("dt", {}, "Team"), h("dd", { tabindex: 0 }, element));
}

const attached = (files) =>
  files.length > 0 && h("div", {}, h("dt", {}, "Files"), h("dd.pictures", {}, files.map(attachment)));

/** What the user wrote in one turn, with the questions that they answered and all that they attached. */
const written = ({ message, answered, files }, style) => [
  line("User", message, style),
  ...answered.flatMap(({ question, answer }) => [prose(question), line("User", answer)]),
  attached(files),
];

function pastTurn({ run, error, ...answer }) {
  if (!error && typeof answer.output === "string") return [...written(run), prose(answer.output)];
  const said = error ? `(${run.status})` : pretty(answer);
  return [...written(run), line("Team", said === "{}" ? "(no answer yet)" : said)];
}

/** All of it is read before it is shown, since it must not grow afterwards. */
async function entry({ id, run_id, thread_id, message, requester, identifier, asked_at }) {
  const run = await approvalsOf(run_id);
  if (!run) return null;
  const address = path`api/threads/${thread_id}?run_id=${run_id}&before=${run_id}&limit=${EARLIER_TURNS}`;
  const earlier = (run.turn > 1 && (await unlessGone(call(address)))?.runs) || [];
  const unshown = run.turn - 1 - earlier.length;
  const approval = run.approvals.find((one) => one.id === id);
  const card = new Card(run_id, approval, run.status, () => follow(card).catch(report));
  const context = h(
    "p.context",
    {},
    h(
      "span",
      {},
      h("strong", {}, reveal(requester)),
      " ",
      h("span.muted", {}, dotted(identifier && reveal(identifier), when(asked_at))),
    ),
    h(
      "a",
      { href: path`#/runs/${run_id}` },
      unshown ? `Open, with ${count(unshown, "earlier turn")}` : "Open the conversation",
    ),
  );
  const talk = h("dl.talk", {}, earlier.flatMap(pastTurn), written({ ...run, message }, ".request"));
  await allRendered();
  return { card, element: h("div", {}, context, talk, card.element) };
}

async function update(card) {
  const run = await approvalsOf(card.runId);
  const approval = run?.approvals.find(({ id }) => id === card.approval.id);
  // A slow reply must not open a card again.
  if (!card.settled && (card.open || !run || approval.decided))
    card.show(approval ?? card.approval, run?.status ?? "cancelled");
  if (!card.open) clear.disabled = false;
}

/** Most outcomes come at once. The poll picks up the others. */
async function follow(card) {
  for (let tries = 0; tries < FOLLOW_TRIES && !card.settled; tries++) {
    if (tries) await new Promise((resolve) => setTimeout(resolve, FOLLOW_MS));
    await update(card);
  }
  await refreshInbox();
}

async function refresh() {
  const { items, more } = await listPages(`api/approvals?limit=${PAGE}`, "approvals", pages, after);
  say(byId("inbox-count"), items.length ? `${items.length}${more ? "+" : ""}` : "");
  if (!inbox.isConnected) return;
  const waiting = new Set(items.map(keyOf));
  const moved = [...entries].filter(([key, { card }]) => !waiting.has(key) && !card.settled);
  await Promise.all(moved.map(([, { card }]) => update(card)));
  const fresh = items.filter((item) => !entries.has(keyOf(item)));
  for (const [index, made] of (await Promise.all(fresh.map(entry))).entries()) {
    if (!made) continue;
    entries.set(keyOf(fresh[index]), made);
    list.append(made.element);
  }
  for (const { card } of entries.values()) card.tick();
  empty.hidden = items.length > 0;
  newer.hidden = !more;
}

/** One at a time, so that no card is added twice. */
export const refreshInbox = () => (refreshing = refreshing.then(refresh, refresh));
