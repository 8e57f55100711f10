// Joins the parts: the address picks a view, and a slow poll keeps the lists fresh.

import { adminPage } from "./admin.js";
import { call, path, server } from "./api.js";
import { Composer } from "./composer.js";
import { decisions } from "./decisions.js";
import { byId, fill, h, say } from "./dom.js";
import { Drafts } from "./drafts.js";
import { footer } from "./footer.js";
import { nameMiddlePane, showBanners, showPane } from "./frame.js";
import { markHistory, refreshHistory } from "./history.js";
import { clearDecided, inbox, refreshInbox } from "./inbox.js";
import { askForKey, currentKey, showCaller } from "./key.js";
import { report } from "./notices.js";
import { stateOf } from "./run.js";
import { keepAtEnd } from "./scrolling.js";
import { drawTeam, leaders, lightTeam } from "./team.js";
import { Thread } from "./thread.js";
import { Timeline } from "./timeline.js";

const POLL_MS = 5000;
const FULL_POLL_MS = 30_000;
const WATCHED_RUNS = 10;
const view = byId("view");
const welcome = h("div.welcome");
const composer = new Composer(send, byId("chat"));
const pinToEnd = keepAtEnd(byId("scroller"));
let team = { agents: [] };
let thread = null;
let timeline;
let listedState = "";
let seen = {};
/** The address could not be opened, for a reason that may pass. */
let unopened = false;

const actions = {
  decisions,
  footer,
  inspect(run) {
    history.replaceState(null, "", path`#/runs/${run.id}`);
    thread.select(run);
    showPane("inspector");
    byId("timeline").focus();
  },
  reuse: (run) => composer.reuse(run),
  answer: (text) => composer.ask(text),
  reload: navigate,
  deleted() {
    history.replaceState(null, "", "#/");
    navigate();
    composer.focus();
    refreshLists().catch(report);
  },
  gone() {
    showDeadEnd("This thread was deleted", "It was removed in another tab, or by someone else.");
    refreshLists().catch(report);
  },
};

async function send(body, idempotencyKey) {
  await teamLoaded;
  const isNew = !thread.id;
  await thread.send({ ...body, agent_name: body.agent_name || composer.agent }, idempotencyKey);
  history[isNew ? "pushState" : "replaceState"](null, "", path`#/threads/${thread.id}`);
  if (!thread.element.isConnected) fill(view, thread.element);
  pinToEnd(true);
  return thread.id;
}

function talkTo(id) {
  composer.agent = id;
  if (byId("composer").hidden) location.hash = "#/";
  showPane("chat");
  composer.focus();
}

function showWelcome() {
  const agent = team.agents.find(({ id }) => id === composer.agent);
  fill(
    welcome,
    agent && [h("h2", {}, "Ask ", agent.id), h("p.muted", {}, agent.description), composer.examples(agent.examples)],
  );
}

function showThreadState() {
  const run = thread.selected;
  composer.waitFor(thread.openRun);
  lightTeam(run);
  if (timeline?.run !== run) {
    timeline = run && new Timeline(run);
    fill(byId("timeline"), timeline?.element ?? h("p.muted", {}, "Each step of a run shows here as it happens."));
    markHistory(run ? [path`#/threads/${run.info.thread_id}`, path`#/runs/${run.id}`] : []);
  }
  timeline?.update();
  const state = run ? stateOf(run.info) : "";
  if (state && state !== listedState) refreshLists().catch(report);
  listedState = state;
}

/** Closes the open thread, and puts an empty one in its place. */
function newThread() {
  thread?.close();
  const opened = (thread = new Thread(actions));
  opened.addEventListener("change", () => opened === thread && showThreadState());
  showThreadState();
  return opened;
}

function showDeadEnd(title, why) {
  newThread();
  byId("composer").hidden = true;
  const restart = h("p", {}, h("a", { href: "#/" }, "Start a new thread"));
  fill(view, h("div.welcome", {}, h("h2", {}, title), h("p.muted", {}, why), restart));
}

async function navigate() {
  const [, kind, id] = location.hash.split("/");
  const opened = newThread();
  unopened = false;
  showPane("chat");
  const linked = id && (kind === "threads" || kind === "runs");
  const page = kind === "inbox" ? inbox : kind === "admin" && adminPage(id);
  if (page === inbox) clearDecided();
  nameMiddlePane(page === inbox ? "Inbox" : page ? "Admin" : "Chat");
  // A link's thread, and so its draft, is not known until it has loaded.
  byId("composer").hidden = Boolean(page || linked);
  composer.open(null);
  for (const name of ["inbox", "admin"]) byId(`${name}-link`).ariaCurrent = kind === name ? "page" : null;
  fill(view, page || (linked ? opened.element : welcome));
  pinToEnd(false);
  if (kind === "inbox") refreshInbox().catch(report);
  if (linked) await openLink(opened, kind, id);
}

async function openLink(opened, kind, encodedId) {
  try {
    const id = decodeURIComponent(encodedId);
    const run = kind === "runs" ? (await call(path`api/runs/${id}`, { signal: opened.signal })).run : null;
    await teamLoaded;
    const turn = await opened.load(run?.thread_id ?? id, run?.id);
    if (!turn || opened !== thread) return;
    composer.agent = turn.run.info.agent_name;
    if (!opened.own) showAsAnothers(opened, turn.run.info.caller);
    byId("composer").hidden = !opened.own;
    composer.open(opened.id);
    if (turn.element.nextSibling) turn.element.scrollIntoView();
    else pinToEnd(true);
  } catch (error) {
    if (opened !== thread) return;
    const why = error.status === 404 ? " It may have been deleted, or belong to another key." : "";
    showDeadEnd("This link cannot be opened", error.message + why);
    unopened = error.passing;
  }
}

/** Staff may read it and decide in it, but only its own caller can add to it. */
function showAsAnothers({ element }, caller) {
  element.prepend(h("p.anothers", {}, "A conversation of ", h("strong", { dir: "auto" }, caller)));
}

async function refreshTeam() {
  const latest = await call("api/agents");
  if (JSON.stringify(latest) === JSON.stringify(team)) return;
  if (latest.caller !== team.caller) composer.keepIn(new Drafts(`drafts:${location.pathname}`, latest.caller));
  team = latest;
  showCaller(team);
  showBanners(team);
  drawTeam(team, talkTo);
  lightTeam(thread.selected);
  const ordered = new Set([...leaders(team.agents), ...team.agents]);
  composer.offer([...ordered].filter((agent) => agent.public).map(({ id }) => id));
}

async function refreshLists() {
  await Promise.all([refreshHistory(), refreshInbox()]);
}

/** While nothing happens this takes three requests. Changes to older runs wait for a poll that reads everything. */
async function poll() {
  try {
    await refreshTeam();
    // What other callers ask changes none of the runs below.
    if (inbox.isConnected || team.roles.length) await refreshInbox();
    const { runs } = await call(`api/runs?limit=${WATCHED_RUNS}`);
    const latest = runs.map(({ run }) => stateOf(run)).join();
    say(byId("unreachable"), "");
    composer.reached();
    if (unopened) navigate();
    await thread.poll().catch(report);
    if (latest === seen.runs && Date.now() < seen.at + FULL_POLL_MS) return;
    await refreshLists();
    seen = { runs: latest, at: Date.now() };
  } catch (error) {
    seen = {};
    say(byId("unreachable"), error.message);
  }
}

async function keepPolling() {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await poll();
  keepPolling();
}

byId("chat").append(composer.element);
Object.assign(server, { key: currentKey, refused: askForKey });
byId("agent").addEventListener("change", showWelcome);
byId("skip").addEventListener("click", () => talkTo(composer.agent));
byId("new-thread").addEventListener("click", () => setTimeout(() => composer.focus()));
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || poll());
const teamLoaded = poll();
navigate();
composer.focus();
teamLoaded.then(keepPolling);
