// All jobs, with their next fires and recent outcomes.

/** @import { Fire, Job, JobPage, Page, Visit } from "../types.js" */
import { get, jobPath, now, post, runPath, search } from "../api.js";
import { h } from "../dom.js";
import { absolute, cause, duration, words } from "../format.js";
import { badge, empty, head, list, pager, toneOf, when } from "../parts.js";
import { actionButton } from "../shell.js";

const STRIP_LENGTH = 20;
/** A fire that is later than this has no scheduler. */
const OVERDUE_MS = 60_000;

/** @param {Visit} visit @returns {Page} */
export function jobsPage({ query }) {
  const after = query.get("after");
  /** @type {JobPage} */
  let page;
  /** @param {Job} job */
  const row = (job) =>
    h(
      ".row",
      { "data-key": job.name },
      jobLead(job, [job.agent, scheduleOf(job)].filter(Boolean).join(" · ")),
      nextFire(job),
      strip(job),
      h(".actions", {}, jobButtons(job)),
    );
  return {
    async load() {
      page = await get("jobs", { after });
    },
    title: () => "Jobs",
    render: () => [
      head("Jobs", "Agents that run on a schedule."),
      h(
        "section.card",
        {},
        page.jobs.length > 0 ? list("jobs", ["Job", "Next fire", "Recent fires", ""], page.jobs.map(row)) : noJobs(),
      ),
      pager(after && "#/jobs", page.next && `#/jobs${search({ after: page.next })}`),
    ],
  };
}

export const noJobs = () => empty("clock", "No jobs", "Add a [jobs.NAME] section to the manifest.");

/** @param {Job} job @param {import("../types.js").Child} below */
export const jobLead = (job, below) =>
  h(".lead", {}, h("a.opens.cut", { href: `#/${jobPath(job.name)}` }, job.name), h("span.small.cut.muted", {}, below));

/** @param {Job} job */
export function stateOf({ paused, next_runs: [next] }) {
  return paused ? "paused" : !next ? "finished" : Date.parse(next) < now() - OVERDUE_MS ? "overdue" : "active";
}

/** @param {Job} job */
function nextFire(job) {
  const [state, [next]] = [stateOf(job), job.next_runs];
  return state === "active"
    ? h("div", {}, when(next), h("span.small.cut.muted.wide", {}, absolute(next)))
    : h("div", {}, badge(state));
}

/** @param {Job} job */
export function scheduleOf({ schedule: { trigger } }) {
  if (trigger.cron) return `${trigger.cron.expression} (${trigger.cron.tz})`;
  return trigger.every
    ? `every ${duration(trigger.every.secs * 1000 + trigger.every.nanos / 1e6)}`
    : `once, at ${absolute(trigger.at ?? 0)}`;
}

/** Only an agent's fire that has started has a run. @param {Job} job @param {Fire} fire */
export const runLink = (job, fire) => (job.agent && fire.fired_at ? `#/${runPath(fire.fire_id)}` : undefined);

/** The latest outcomes, newest on the right. @param {Job} job */
export function strip(job) {
  const cells = job.recent.toReversed().map((fire) => {
    const title = [absolute(fire.scheduled_at), words(fire.status), fire.error && cause(fire.error)]
      .filter(Boolean)
      .join(" · ");
    const href = runLink(job, fire);
    return h(href ? "a" : "span", { class: toneOf(fire.status), href, title, "aria-label": title, tabindex: "-1" });
  });
  return h(
    ".strip",
    {},
    Array.from({ length: STRIP_LENGTH - cells.length }, () => h("span")),
    cells,
  );
}

/** @param {Job} job */
export function jobButtons({ name, paused }) {
  const [verb, icon] = paused ? ["resume", "play"] : ["pause", "pause"];
  return [
    actionButton(words(verb), { icon }, () => post(`${jobPath(name)}/${verb}`).then(() => `${words(verb)}d ${name}.`)),
    actionButton("Run now", {}, async () => {
      const fire = await post(`${jobPath(name)}/trigger`);
      return fire.skipped ? `Skipped: another fire of ${name} is unfinished.` : `A fire of ${name} is queued.`;
    }),
  ];
}
