// All runs, newest first, with filters.

/** @import { Page, RunPage, RunSummary, Visit } from "../types.js" */
import { get, now, runPath, search, session } from "../api.js";
import { h } from "../dom.js";
import { cost, duration, plural, tokens, words } from "../format.js";
import { badge, empty, errorLine, head, list, pager, statusOf, unknownLine, when } from "../parts.js";
import { newRunButton } from "../run/actions.js";

const STATUSES = ["", "running", "waiting", "failed", "succeeded", "cancelled"];

/** @param {Visit} visit @returns {Page} */
export function runsPage({ query }) {
  const filter = { status: query.get("status") ?? "", agent: query.get("agent") ?? "" };
  const before = query.get("before");
  const link = (/** @type {Record<string, string>} */ change) => `#/runs${search({ ...filter, ...change })}`;
  /** @type {RunPage} */
  let page;

  function filters() {
    const tab = (/** @type {string} */ status) =>
      h("a", { href: link({ status }), "aria-current": status === filter.status && "true" }, words(status || "all"));
    const agents = [...new Set(["", ...(session.status?.agents ?? []), filter.agent])];
    const option = (/** @type {string} */ name) =>
      h("option", { value: name, selected: name === filter.agent }, name || "All agents");
    const onchange = (/** @type {Event} */ event) =>
      (location.hash = link({ agent: /** @type {HTMLSelectElement} */ (event.target).value }));
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      location.hash = `#/${runPath(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("id")).trim())}`;
    };
    const byId = h(
      "form",
      { onsubmit },
      h("input", {
        name: "id",
        placeholder: "Go to a run's id",
        "aria-label": "Go to a run's id",
        required: true,
        size: "16",
      }),
    );
    return h(
      "header",
      {},
      h(".tabs", {}, STATUSES.map(tab)),
      h(".actions.filters", {}, byId, h("select", { "aria-label": "Agent", onchange }, agents.map(option))),
    );
  }

  return {
    async load() {
      page = await get("runs", { ...filter, before });
    },
    title: () => "Runs",
    render() {
      const none =
        filter.status || filter.agent
          ? empty("runs", "No run matches", "Try another status or agent.")
          : empty("runs", "No runs yet", "Start one here, with backstay run, or from a job.");
      const labels = ["Status", "Run", "Agent", "Started", ">Took", ">Tokens", ">Cost"];
      return [
        head("Runs", "Every run, newest first.", newRunButton()),
        h("section.card", {}, filters(), page.runs.length > 0 ? list("runs", labels, page.runs.map(row)) : none),
        pager(before && link({}), page.next && link({ before: page.next })),
      ];
    },
  };
}

/** A run's prompt as the link to it, over why it failed. @param {RunSummary} run */
export function runLead(run) {
  const below = run.error
    ? errorLine(run.error)
    : h("span.small.cut.muted", {}, `${plural(run.steps, "step")} · ${run.run_id}`);
  return h(
    ".lead",
    {},
    h("a.opens.cut", { href: `#/${runPath(run.run_id)}`, dir: "auto" }, run.title || run.run_id),
    below,
    unknownLine(run.unknown_outcomes),
  );
}

/** @param {RunSummary} run */
function row(run) {
  const until = ["running", "waiting"].includes(run.status) ? now() : Date.parse(run.updated_at);
  return h(
    ".row",
    { "data-key": run.run_id },
    h("span", {}, badge(statusOf(run))),
    runLead(run),
    h("span.cut", {}, run.agent),
    h("span.muted", {}, when(run.created_at)),
    h("span.end.muted.wide", {}, duration(until - Date.parse(run.created_at))),
    h("span.end.muted.wide", {}, tokens(run.usage)),
    h("span.end", {}, cost(run.usage)),
  );
}
