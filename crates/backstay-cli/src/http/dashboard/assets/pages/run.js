// One run: why it stands where it does, what it cost, and its timeline.

/** @import { Page, Run, Try, Visit } from "../types.js" */
import { get, now, runPath } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, cause, cost, count, duration, plural, tokens } from "../format.js";
import { badge, card, field, head, notice, statusOf, tiles, when } from "../parts.js";
import { cancelButton, resumeButton } from "../run/actions.js";
import { Follower } from "../run/follow.js";
import { requests } from "../run/requests.js";
import { triesOf } from "../run/spans.js";
import { explanation, timeline } from "../run/timeline.js";
import { shell } from "../shell.js";

/** @param {Visit} visit @returns {Page} */
export function runPage({ name: id, signal }) {
  /** @type {Run} */
  let run;
  /** Unset until the reader chooses. @type {boolean | undefined} */
  let toDeadline;
  const follower = new Follower(id, signal, (isCommitted) => (isCommitted ? shell.reload() : shell.redraw()));
  const ticking = setInterval(() => run?.status === "running" && shell.redraw(), 200);
  signal.addEventListener("abort", () => clearInterval(ticking));

  /** @param {Try} attempt @param {number} index @param {Try[]} tries */
  function timelineCard(attempt, index, tries) {
    // Against a deadline that is far off, the work would be a sliver.
    const isWhole = toDeadline ?? attempt.elapsed > attempt.bound.secs * 300;
    const scale = (/** @type {string} */ label, /** @type {boolean} */ value) =>
      h(
        "button",
        { "aria-current": value === isWhole && "true", onclick: () => ((toDeadline = value), shell.redraw()) },
        label,
      );
    const keys = Object.entries({ model: "Model", tool: "Tool", idle: "Back-off", bad: "Failed" }).map(
      ([kind, label]) => h("span.key", { class: kind }, label),
    );
    const aside = h(".line", {}, keys, h(".tabs", {}, scale("Fit", false), scale("To deadline", true)));
    return card(tries.length > 1 ? `Timeline of try ${index + 1}` : "Timeline", aside, timeline(attempt, isWhole));
  }

  return {
    async load() {
      run = await get(runPath(id));
      follower.connect();
    },
    title: () => run.title || id,
    render() {
      const tries = triesOf(follower.events, follower.draft, now(), statusOf(run) === "running");
      const [first] = follower.events;
      const isOver = !["running", "waiting"].includes(run.status);
      const mayResume = ["failed", "cancelled", "unattended"].includes(statusOf(run));
      const about = [
        badge(statusOf(run)),
        h("a.link", { href: `#/runs?agent=${encodeURIComponent(run.agent)}` }, run.agent),
        h("span", {}, "Started ", when(run.created_at)),
        h("code", {}, id),
      ];
      const text = (/** @type {string} */ title, /** @type {string | null | undefined | false} */ content) =>
        content ? card(title, null, h(".body", {}, h(".text", { dir: "auto" }, content))) : null;
      return [
        head(run.title || id, about, mayResume && resumeButton(run, "primary"), !isOver && cancelButton(run)),
        run.error && notice(run.status === "failed" ? "bad" : "neutral", cause(run.error), explanation(run.error)),
        statusOf(run) === "unattended" &&
          notice(
            "warn",
            run.agent_missing ? `No process has the agent ${run.agent}` : "No process is driving this run",
            h(
              "p",
              {},
              "A server that has its agent takes it up by itself. A batch's row goes on when the batch is run again.",
            ),
          ),
        requests(run),
        unknownNotice(run),
        figures(run, tries),
        tries.map(timelineCard),
        h(
          ".columns",
          {},
          text("Prompt", first?.type === "run_started" && first.prompt),
          text("Answer", run.output_text),
          text("Reply so far", !isOver && follower.draft.text),
          text("Partial text, not an answer", run.error?.context?.partial_text),
        ),
      ];
    },
  };
}

/** The calls of unknown outcome that no request shows. @param {Run} run */
function unknownNotice({ unknown_outcomes: calls = [], pending }) {
  if (calls.length === 0 || pending.some(({ reason }) => reason === "unknown_outcome")) return null;
  return notice(
    "warn",
    `${plural(calls.length, "call")} with an unknown outcome`,
    h("p", {}, "A call that gave no answer may have had its effect, whatever the model says of it."),
    calls.map((call) => field(call.name, call.content)),
  );
}

/** @param {Run} run @param {Try[]} tries */
function figures({ usage, steps }, tries) {
  const latest = tries.at(-1);
  const share = latest ? Math.min(1, latest.elapsed / (latest.bound.secs * 1000)) : 0;
  const meter = h(".meter", {}, h("div", { style: `width: ${(share * 100).toFixed(1)}%` }));
  const spans = tries.flatMap((attempt) => attempt.spans);
  const number = (/** @type {string} */ icon) => spans.filter((span) => span.icon === icon).length;
  const troubles = [
    number("retry") && plural(number("retry"), "retry", "retries"),
    number("failover") && plural(number("failover"), "failover"),
  ].filter(Boolean);
  return tiles([
    {
      label: "Time used",
      value: latest ? duration(latest.elapsed) : UNKNOWN,
      note: latest && [meter, `of ${duration(latest.bound.secs * 1000)} allowed`],
      tone: share > 0.99 ? "bad" : share > 0.8 && "warn",
    },
    { label: "Steps", value: count(steps), note: [plural(number("tool"), "tool call"), ...troubles].join(" · ") },
    {
      label: "Tokens",
      value: tokens(usage),
      note:
        tokens(usage) === UNKNOWN
          ? "none reported"
          : `${count(usage.input_tokens)} in · ${count(usage.output_tokens)} out`,
    },
    {
      label: "Cost",
      value: cost(usage),
      note:
        usage.cost_usd == null ? "no price is known" : usage.incomplete ? "some work has no known price" : "US dollars",
    },
  ]);
}
