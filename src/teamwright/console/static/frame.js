// The page around the chat: its theme, its banners and, on a narrow screen, which pane shows.

import { byId } from "./dom.js";

const paneButtons = document.querySelectorAll("button[data-pane]");

export function showPane(name) {
  document.body.dataset.pane = name;
  for (const each of paneButtons) each.ariaPressed = String(each.dataset.pane === name);
}

/** The middle pane holds the chat, the inbox or an admin's page. */
export function nameMiddlePane(name) {
  document.querySelector('button[data-pane="chat"]').textContent = name;
}

export function showBanners({ offline, config_error }) {
  byId("offline").hidden = !offline;
  byId("config-error").hidden = !config_error;
  byId("config-error").querySelector("pre").textContent = config_error;
}

for (const each of paneButtons) each.addEventListener("click", () => showPane(each.dataset.pane));

// A link to the page that is already open changes no hash, but should still bring it into view.
document.addEventListener("click", ({ target }) => target.closest('a[href^="#/"]') && showPane("chat"));

const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem("theme") ?? "";
byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", dataset.theme);
});
