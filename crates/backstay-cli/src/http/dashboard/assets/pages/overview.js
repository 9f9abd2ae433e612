// What someone who has just been paged needs first: what failed, why, and what it cost.

/** @import { Activity, JobPage, Page, RunPage, RunSummary } from "../types.js" */
import { get, now, session } from "../api.js";
import { h } from "../dom.js";
import { absolute, cost, count, plural, words } from "../format.js";
import { card, empty, head, list, tiles, toneOf, when } from "../parts.js";
import { newRunButton, resumeButton } from "../run/actions.js";
import { jobLead, noJobs, stateOf, strip } from "./jobs.js";
import { runLead } from "./runs.js";

const HOUR = 3_600_000;
const STACK = ["succeeded", "cancelled", "running", "waiting", "failed"];

/** @returns {Page} */
export function overviewPage() {
  /** @type {Activity[]} */
  let hours;
  /** @type {RunPage} */
  let failures;
  /** @type {JobPage} */
  let jobs;
  return {
    async load() {
      [{ hours }, failures, jobs] = await Promise.all([
        get("activity"),
        get("runs", { status: "failed", limit: "5" }),
        get("jobs", { limit: "5" }),
      ]);
    },
    title: () => "Overview",
    render() {
      const { running = 0, waiting = 0 } = session.status ?? {};
      const failed = sum(
        hours.filter((hour) => hour.status === "failed"),
        "runs",
      );
      const isPriced = hours.length === 0 || hours.some((hour) => hour.cost_usd !== null);
      const spent = { cost_usd: isPriced ? sum(hours, "cost_usd") : null, incomplete: sum(hours, "unpriced") > 0 };
      const all = (/** @type {string} */ href, /** @type {string} */ label) => h("a.link", { href }, label);
      const jobRows = jobs.jobs.map((job) =>
        h(
          ".row",
          { "data-key": job.name },
          jobLead(job, stateOf(job) === "active" ? ["Next ", when(job.next_runs[0])] : words(stateOf(job))),
          strip(job),
        ),
      );
      return [
        head("Overview", "The last 24 hours.", newRunButton()),
        tiles([
          {
            label: "Failed",
            value: count(failed),
            note: `of ${plural(sum(hours, "runs"), "run")}`,
            href: "#/runs?status=failed",
            tone: failed > 0 && "bad",
          },
          {
            label: "Waiting",
            value: count(waiting),
            note: "for a person",
            href: "#/waiting",
            tone: waiting > 0 && "warn",
          },
          { label: "Running", value: count(running), note: "now", href: "#/runs?status=running" },
          { label: "Spent", value: cost(spent), note: plural(sum(hours, "tokens"), "token") },
        ]),
        card(
          "Latest failures",
          all("#/runs?status=failed", "All failed runs"),
          failures.runs.length > 0
            ? list("failures", [], failures.runs.map(failureRow))
            : empty("check", "No run has failed", "One that does appears here, with its cause."),
        ),
        h(
          ".columns",
          {},
          chart(hours),
          card("Jobs", all("#/jobs", "All jobs"), jobRows.length > 0 ? list("brief", [], jobRows) : noJobs()),
        ),
      ];
    },
  };
}

/** @param {Activity[]} hours @param {"runs" | "tokens" | "cost_usd" | "unpriced"} name */
const sum = (hours, name) => hours.reduce((total, hour) => total + (hour[name] ?? 0), 0);

/** @param {RunSummary} run */
function failureRow(run) {
  return h(
    ".row",
    { "data-key": run.run_id },
    runLead(run),
    h("span.cut", {}, run.agent),
    h("span.muted", {}, when(run.updated_at)),
    h("span.end", {}, cost(run.usage)),
    h(".actions", {}, resumeButton(run)),
  );
}

/** @param {Activity[]} hours */
function chart(hours) {
  const [byStart, latest] = [Map.groupBy(hours, (hour) => Date.parse(hour.hour)), Math.floor(now() / HOUR) * HOUR];
  const most = Math.max(1, ...[...byStart.values()].map((groups) => sum(groups, "runs")));
  const columns = Array.from({ length: 25 }, (_, index) => {
    const start = latest - (24 - index) * HOUR;
    const groups = STACK.flatMap((status) => byStart.get(start)?.filter((group) => group.status === status) ?? []);
    const title = `${absolute(start)}: ${groups.map((group) => `${group.runs} ${group.status}`).join(", ") || "no runs"}`;
    return h(
      "div",
      { title },
      groups.map((group) => h("div", { class: toneOf(group.status), style: `height: ${(100 * group.runs) / most}%` })),
    );
  });
  const keys = ["succeeded", "running", "waiting", "failed"].map((status) =>
    h("span.key", { class: toneOf(status) }, words(status)),
  );
  const drawing = h(".chart", { role: "img", "aria-label": "Runs in each of the last 24 hours" }, columns);
  const scale = (/** @type {string[]} */ ...labels) =>
    h(
      ".scale",
      {},
      labels.map((label) => h("span", {}, label)),
    );
  return card(
    "Runs by hour",
    h(".line", {}, keys),
    h(".body", {}, h(".field", {}, scale(plural(most, "run")), drawing, scale("24h ago", "12h ago", "now"))),
  );
}
