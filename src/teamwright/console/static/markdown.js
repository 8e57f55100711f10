// Shows Markdown, which the server renders. This is the only place where a string becomes HTML.

import { call } from "./api.js";
import { h } from "./dom.js";

// The limits of POST /api/markdown.
const MAX_TEXTS = 200;
const MAX_CHARS = 100_000;

const rules = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("markdown", rules) ?? rules;
const waiting = new Map();
const latest = new WeakMap();
let working = null;

export function markdown(text) {
  const element = h("div.prose");
  setMarkdown(element, text);
  return element;
}

/** Cheap to call for every token: only the newest text of each element is sent. */
export function setMarkdown(element, text) {
  if (latest.get(element) === text) return;
  const grew = element.hasChildNodes() && text.startsWith(latest.get(element));
  latest.set(element, text);
  waiting.delete(element);
  if (!grew || text.length > MAX_CHARS) showPlain(element, text);
  if (!text || text.length > MAX_CHARS) return;
  waiting.set(element, text);
  working ??= work();
}

/** Resolves once every text that has been set has its final form. */
export const allRendered = () => working;

function showPlain(element, text) {
  element.dir = "auto";
  element.classList.add("plain");
  element.textContent = text;
}

function show(element, text, html) {
  const newest = latest.get(element);
  if (newest.length > MAX_CHARS || !newest.startsWith(text)) return;
  if (html == null) return showPlain(element, newest);
  element.removeAttribute("dir");
  element.classList.remove("plain");
  element.innerHTML = policy.createHTML(html);
  for (const wide of element.querySelectorAll("pre, table")) wide.tabIndex = 0;
  // Each block has the direction of its own text. Code is always written from the left.
  for (const block of element.children) block.dir = block.matches("pre") ? "ltr" : "auto";
  element.dispatchEvent(new Event("rendered", { bubbles: true }));
}

function takeBatch() {
  const batch = [];
  let chars = 0;
  for (const [element, text] of waiting) {
    chars += text.length;
    if (batch.length === MAX_TEXTS || chars > MAX_CHARS) break;
    batch.push([element, text]);
    waiting.delete(element);
  }
  return batch;
}

async function work() {
  await null; // Lets the caller queue the rest of a thread first.
  while (waiting.size) {
    const batch = takeBatch();
    const started = performance.now();
    const reply = await call("api/markdown", { body: { texts: batch.map(([, text]) => text) } }).catch(() => null);
    batch.forEach(([element, text], index) => show(element, text, reply?.html[index]));
    // Resting in step with the cost keeps a long streamed answer from occupying the server.
    const rest = Math.min(1000, 60 + 2 * (performance.now() - started));
    await new Promise((resolve) => setTimeout(resolve, rest));
  }
  working = null;
}
