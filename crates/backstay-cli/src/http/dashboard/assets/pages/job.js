// One job: its totals, next fires and history.

/** @import { Fire, Job, Page, Visit } from "../types.js" */
import { get, jobPath, now, search } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, absolute, cost, count, duration, plural } from "../format.js";
import { badge, card, empty, errorLine, head, list, tiles, unknownLine, when } from "../parts.js";
import { jobButtons, runLink, scheduleOf, stateOf, strip } from "./jobs.js";

const [FIRST_SHOWN, MOST_SHOWN] = [50, 1000];

/** @param {Visit} visit @returns {Page} */
export function jobPage({ name, query }) {
  const limit = query.has("all") ? MOST_SHOWN : FIRST_SHOWN;
  /** @type {Job} */
  let job;
  /** @type {Fire[]} */
  let records;

  /** @param {Fire} fire */
  function row(fire) {
    const href = runLink(job, fire);
    const took = fire.fired_at && (fire.finished_at ? Date.parse(fire.finished_at) : now()) - Date.parse(fire.fired_at);
    return h(
      ".row",
      { "data-key": fire.fire_id },
      h("span", {}, badge(fire.status)),
      h(href ? "a.opens" : "span", { href }, absolute(fire.scheduled_at)),
      h(".lead", {}, outcome(fire), unknownLine(fire.unknown_outcomes)),
      h("span.end.muted.wide", {}, fire.attempt ? String(fire.attempt) : UNKNOWN),
      h("span.end.muted.wide", {}, typeof took === "number" ? duration(took) : UNKNOWN),
      h("span.end", {}, cost(fire.usage)),
    );
  }

  return {
    async load() {
      [job, { records }] = await Promise.all([
        get(jobPath(name)),
        get(`${jobPath(name)}/history`, { limit: String(limit) }),
      ]);
    },
    title: () => name,
    render() {
      const { fired, succeeded, failed, cancelled, skipped, retries } = job.counters;
      const agent = job.agent && h("a.link", { href: `#/runs${search({ agent: job.agent })}` }, job.agent);
      const upcoming = job.next_runs.map((time) => h("div", {}, h("dt", {}, when(time)), h("dd", {}, absolute(time))));
      const labels = ["Status", "Scheduled", "CommandResult", ">Attempts", ">Took", ">Cost"];
      return [
        head(name, [badge(stateOf(job)), agent, h("code", {}, scheduleOf(job))], jobButtons(job)),
        tiles([
          { label: "Fired", value: count(fired), note: `with ${plural(retries, "retry", "retries")}` },
          {
            label: "Succeeded",
            value: count(succeeded),
            note: succeeded + failed > 0 && `${Math.floor((100 * succeeded) / (succeeded + failed))}% of outcomes`,
          },
          { label: "Failed", value: count(failed), note: `${count(cancelled)} cancelled`, tone: failed > 0 && "bad" },
          { label: "Skipped", value: count(skipped), note: "missed, paused or overlapping" },
        ]),
        upcoming.length > 0 &&
          card(
            job.paused ? "Next fires, if resumed now" : "Next fires",
            null,
            h(".body", {}, h("dl.facts", {}, upcoming)),
          ),
        card(
          "History",
          strip(job),
          records.length > 0
            ? list("fires", labels, records.map(row))
            : empty("clock", "It has not fired yet", "Run it now to try it."),
        ),
        records.length === FIRST_SHOWN &&
          h(".pager", {}, h("a.button", { href: `#/${jobPath(name)}?all` }, "Show more")),
      ];
    },
  };
}

/** @param {Fire} fire */
function outcome({ error, skipped, output, retry_at: retryAt, manual }) {
  if (error) return [errorLine(error), retryAt && h("span.small.cut.muted", {}, "Next attempt ", when(retryAt))];
  const text = skipped
    ? `${plural(skipped.count, "slot")} skipped: ${skipped.reason}`
    : typeof output === "string"
      ? output
      : output && JSON.stringify(output);
  return h("span.small.cut.muted", { dir: "auto" }, manual && "Triggered by hand. ", String(text ?? "").slice(0, 300));
}
