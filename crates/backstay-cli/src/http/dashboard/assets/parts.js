// Small things that several pages show.

/** @import { Child, Fault, RunSummary, Tone, UnknownOutcome } from "./types.js" */
import { h, icon } from "./dom.js";
import { absolute, cause, relative, words } from "./format.js";

/** @type {Record<string, Tone>} */
const TONES = {
  running: "busy",
  pending: "busy",
  waiting: "warn",
  unattended: "warn",
  paused: "warn",
  succeeded: "good",
  active: "good",
  failed: "bad",
  overdue: "bad",
};

/** @param {string} status */
export const toneOf = (status) => TONES[status] ?? "neutral";

/** @param {string} status */
export const badge = (status) =>
  h("span.badge", { class: toneOf(status) }, words(status.startsWith("skipped") ? "skipped" : status));

/** A run that no process drives is not shown as running. @param {RunSummary} run */
export const statusOf = (run) => (run.status === "running" && !run.attended ? "unattended" : run.status);

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: absolute(time) }, relative(time));

/** @param {string} title @param {Child} below @param {Child[]} actions */
export function head(title, below, ...actions) {
  return h(
    ".head",
    { "data-key": "head" },
    h("div", {}, h("h1", { dir: "auto" }, title), h(".line.muted", {}, below)),
    h(".actions", {}, actions),
  );
}

/** @param {string} title @param {Child} aside @param {Child[]} content */
export function card(title, aside, ...content) {
  return h(
    "section.card",
    { "data-key": title, "aria-label": title },
    h("header", {}, h("h2", {}, title), aside),
    content,
  );
}

/** @param {{ label: string, value: string, note?: Child, href?: string, tone?: Tone | false }[]} list */
export function tiles(list) {
  const tile = (/** @type {typeof list[0]} */ { label, value, note, href, tone }) =>
    h(href ? "a.card.tile" : ".card.tile", { href, class: tone }, label, h("strong", {}, value), h("div", {}, note));
  return h(".tiles", { "data-key": "tiles" }, list.map(tile));
}

/** @param {string} name @param {string} title @param {string} advice */
export const empty = (name, title, advice) => h(".empty", {}, icon(name), h("h2", {}, title), h("p.muted", {}, advice));

/** @param {Tone} tone @param {string} title @param {Child[]} content */
export function notice(tone, title, ...content) {
  return h(
    ".card.notice",
    { class: tone, "data-key": title },
    icon("alert"),
    h("div", {}, h("h2", {}, title), content),
  );
}

/** @param {string} label @param {string} text */
export function field(label, text, isCode = false) {
  return h(".field", {}, h("h3", {}, label), h(isCode ? "pre" : ".text", { dir: isCode ? "ltr" : "auto" }, text));
}

/** @param {Fault} error */
export function errorLine(error) {
  const { bound, step, tool } = error.context ?? {};
  // A time-out's message would only name the bound again.
  const more = bound && step ? `at step ${step}${tool ? `, in ${tool}` : ""}` : `– ${error.message}`;
  return h(
    "span.small.cut.cause.muted",
    {},
    h("span.toned", { class: error.code === "Cancelled" ? "neutral" : "bad" }, cause(error)),
    ` ${more}`,
  );
}

/** A line for a row whose work has calls of unknown outcome. @param {UnknownOutcome[]} [calls] */
export function unknownLine(calls = []) {
  const tools = [...new Set(calls.map((call) => call.name))].join(", ");
  return tools && h("span.small.cut.muted", {}, h("span.toned.warn", {}, "Unknown outcome"), ` of ${tools}`);
}

/** @param {string} kind @param {string[]} labels those that start with `>` stand over numbers @param {Child[]} rows */
export function list(kind, labels, rows) {
  const label = (/** @type {string} */ text) =>
    h(text.startsWith(">") ? "span.end" : "span", {}, text.replace(">", ""));
  return h(".list", { class: kind }, labels.length > 0 && h(".row.labels", {}, labels.map(label)), rows);
}

/** @param {string | false | null} first where the first page is, unless this is it @param {string | null} next */
export function pager(first, next) {
  return (
    (first || next) &&
    h(
      ".pager",
      {},
      first && h("a.button", { href: first }, "First page"),
      next && h("a.button", { href: next }, "Next page"),
    )
  );
}
