// Draws the spans of one try against its deadline.

/** @import { Bar, Fault, Span, Try } from "../types.js" */
import { h, icon } from "../dom.js";
import { UNKNOWN, boundSource, cost, duration, tokens } from "../format.js";
import { field } from "../parts.js";

const SECONDS = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400,
];

/**
 * @param {Try} attempt
 * @param {boolean} toDeadline the axis ends at the deadline, and not with the work
 */
export function timeline({ bound, spans, elapsed }, toDeadline) {
  const deadline = bound.secs * 1000;
  const extent = Math.max(elapsed, 1, toDeadline ? deadline : Math.min(elapsed * 1.04, deadline));
  const tick = (SECONDS.find((secs) => secs * 6000 >= extent) ?? extent / 5000) * 1000;
  const percent = (/** @type {number} */ ms) => `${((ms / extent) * 100).toFixed(2)}%`;
  const showsDeadline = deadline <= extent;

  const times = Array.from(
    { length: Math.ceil((extent * (showsDeadline ? 0.76 : 0.9)) / tick) },
    (_, index) => index * tick,
  );
  const ticks = times.map((ms) => h("span.tick", { style: `left: ${percent(ms)}` }, ms ? duration(ms) : "0"));
  const limit = showsDeadline && h("span.tick.limit", {}, `Deadline ${duration(deadline)}`);
  const axis = h(
    ".lane.axis",
    {},
    h("span"),
    h(".track", {}, ticks, limit),
    ["Took", "Tokens", "Cost"].map((label) => h("span", {}, label)),
  );

  /** A wait is announced before it is over, so nothing is drawn past the present. @param {Bar} bar */
  const draw = ({ kind, from, to }) =>
    from <= elapsed &&
    h(".bar", {
      class: to === undefined ? `${kind} open` : kind,
      style: `left: ${percent(from)}; width: ${percent(Math.max(0, Math.min(to ?? elapsed, elapsed) - from))}`,
    });

  /** @param {Span} span @param {number} index */
  const lane = (span, index) => {
    const isMoment = span.bars.length === 0;
    const took = span.waited ?? (isMoment ? undefined : Math.min(span.to ?? elapsed, elapsed) - span.from);
    const track = h(
      ".track",
      {},
      showsDeadline && h(".deadline", { style: `left: ${percent(deadline)}` }),
      isMoment
        ? h(".mark", {
            class: span.icon === "person" ? "warn" : (span.tone ?? "neutral"),
            style: `left: ${percent(span.from)}`,
          })
        : span.bars.map(draw),
    );
    const what = h(
      ".what",
      { class: span.tone },
      icon(span.icon),
      h("strong", {}, span.name),
      h("span", { title: span.note }, span.note),
    );
    const figures = [took === undefined ? "" : duration(took), tokens(span.usage), cost(span.usage)];
    const fields = span.fields.flatMap(([label, text, isCode]) => (text ? [field(label, text, isCode)] : []));
    return h(
      "details.span",
      { class: span.first && "first", "data-key": String(index) },
      h(
        "summary.lane",
        {},
        what,
        track,
        figures.map((text) => h("span", {}, span.usage || text !== UNKNOWN ? text : "")),
      ),
      h(
        ".body",
        {},
        span.error && h(".field", {}, h("h3", {}, span.error.code), explanation(span.error)),
        fields,
        !span.error && fields.length === 0 && h("p.muted", {}, "Nothing more is known."),
      ),
    );
  };
  return h(".timeline", { style: `--tick: ${percent(tick)}` }, axis, spans.map(lane));
}

/** An error's message, and the facts that explain it. @param {Fault} error */
export function explanation(error) {
  const { bound, step, tool, attempts } = error.context ?? {};
  const facts = Object.entries({
    Bound: bound && `${bound.name} = ${duration(bound.secs * 1000)}`,
    "Set by": bound && boundSource(bound),
    Step: step,
    Tool: tool,
    Provider: error.provider,
    "HTTP status": error.status,
    Attempts: attempts?.length,
    "Request id": error.request_id,
    "Root cause": error.causes?.at(-1),
  }).filter(([, value]) => value);
  return [
    h("p.text", {}, error.message),
    h(
      "dl.facts",
      {},
      facts.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, String(value)))),
    ),
  ];
}
