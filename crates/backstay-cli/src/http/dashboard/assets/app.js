// The frame: which page is shown, and keeping it fresh.

/** @import { Page, Visit } from "./types.js" */
import { Refused, get, session } from "./api.js";
import { h, icon, patch } from "./dom.js";
import { count } from "./format.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { waitingPage } from "./pages/waiting.js";
import { notice } from "./parts.js";
import { messageOf, shell, toast } from "./shell.js";

const RELOAD_MS = 2000;

/** @type {{ path: string, label: string, icon: string, all: (visit: Visit) => Page, one?: (visit: Visit) => Page }[]} */
const SECTIONS = [
  { path: "", label: "Overview", icon: "overview", all: overviewPage },
  { path: "runs", label: "Runs", icon: "runs", all: runsPage, one: runPage },
  { path: "waiting", label: "Waiting", icon: "person", all: waitingPage },
  { path: "jobs", label: "Jobs", icon: "clock", all: jobsPage, one: jobPage },
];

const frame = h(".frame");

/** The page that the address names, for as long as it does. */
class View {
  address = location.hash;
  leaving = new AbortController();
  isLoaded = false;
  /** Why the last load failed. @type {unknown} */
  trouble;
  /** @type {Promise<void> | undefined} */
  #loading;
  #isStale = false;

  constructor() {
    const [, path, name, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)/.exec(this.address) ?? [];
    this.section = SECTIONS.find((section) => section.path === path) ?? SECTIONS[0];
    // Unlike `decodeURIComponent`, this takes a mistyped address too.
    const decoded = new URLSearchParams(`name=${name.replace(/[+&]/g, encodeURIComponent)}`).get("name") ?? "";
    const make = (name && this.section.one) || this.section.all;
    this.page = make({ name: decoded, query: new URLSearchParams(query), signal: this.leaving.signal });
  }

  /** One load at a time, so that an old answer cannot replace a newer one. */
  reload() {
    this.#isStale = true;
    return (this.#loading ??= this.#load());
  }

  async #load() {
    while (this.#isStale) {
      this.#isStale = false;
      try {
        await Promise.all([loadStatus(), this.page.load()]);
        [this.isLoaded, this.trouble] = [true, undefined];
      } catch (error) {
        this.trouble = error;
      }
      shell.redraw();
    }
    this.#loading = undefined;
  }
}

async function loadStatus() {
  const status = await get("status");
  Object.assign(session, { status, skew: Date.parse(status.now) - Date.now() });
}

/** @param {View} view */
function draw(view) {
  const { page, trouble, isLoaded } = view;
  // The last page stays until this one has something to show.
  if (!isLoaded && !trouble) return;
  const isOffline = Boolean(trouble) && !(trouble instanceof Refused);
  const problem = isOffline
    ? notice("bad", "The server cannot be reached", h("p", {}, "What is shown may be out of date. Trying again…"))
    : trouble instanceof Refused && notice("bad", "This page cannot be loaded", h("p", {}, messageOf(trouble)));
  const waiting = session.status?.waiting;
  document.title = `${waiting ? `(${waiting}) ` : ""}${isLoaded ? page.title() : view.section.label} · Backstay`;
  patch(frame, [side(view, isOffline), h("main", { "data-key": view.address }, problem, isLoaded && page.render())]);
}

/** @param {View} view @param {boolean} isOffline */
function side(view, isOffline) {
  const waiting = session.status?.waiting ?? 0;
  const links = SECTIONS.map((section) =>
    h(
      "a",
      { href: `#/${section.path}`, "aria-current": section === view.section && "page" },
      icon(section.icon),
      section.label,
      section.path === "waiting" && waiting > 0 && h("span.count", {}, count(waiting)),
    ),
  );
  const logo = h(
    "svg.logo",
    { viewBox: "0 0 32 32", "aria-hidden": "true" },
    h("rect", { width: "32", height: "32", rx: "8" }),
    h("path", { d: "M12 7v18M12 7l12 18M7 25h18" }),
  );
  const button = (/** @type {string} */ name, /** @type {string} */ title, /** @type {() => void} */ onclick) =>
    h("button.plain", { title, "aria-label": title, onclick }, icon(name));
  const state = h(
    "span.dot",
    { class: isOffline ? "bad" : "good", title: `Version ${session.status?.version ?? "unknown"}` },
    isOffline ? "Offline" : "Live",
  );
  const foot = h(
    ".foot",
    {},
    state,
    button("theme", "Switch between light and dark", switchTheme),
    button("leave", "Sign out", session.signOut),
  );
  return h("aside.side", {}, h("div", {}, h("a.brand", { href: "#/" }, logo, "Backstay"), h("nav", {}, links), foot));
}

/** Switching back follows the system again. */
function switchTheme() {
  const { style } = document.documentElement;
  style.colorScheme = style.colorScheme ? "" : matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  localStorage.setItem("backstay.theme", style.colorScheme);
}

/** @param {string} token @param {() => void} signOut */
export function start(token, signOut) {
  Object.assign(session, { token, signOut });
  let view = new View();
  let request = 0;
  shell.reload = () => view.reload();
  shell.redraw = () => {
    request ||= requestAnimationFrame(() => {
      request = 0;
      draw(view);
    });
  };
  const reloadIfSeen = () => document.hidden || view.reload();
  addEventListener("hashchange", () => {
    view.leaving.abort();
    view = new View();
    view.reload().then(() => scrollTo(0, 0));
  });
  document.addEventListener("visibilitychange", reloadIfSeen);
  setInterval(reloadIfSeen, RELOAD_MS);
  document.body.append(frame, toast);
  view.reload();
}
