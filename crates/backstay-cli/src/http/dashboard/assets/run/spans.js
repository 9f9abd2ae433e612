// Folds a run's events into the spans of its timeline. Time is the run's own: what its deadline counts.

/** @import { Draft, Incident, Milestone, RunEvent, Span, Tone, Try } from "../types.js" */
import { cause, duration, json, words } from "../format.js";

/** @type {Record<string, string>} */
const DECISIONS = {
  approve: "Approved",
  edit: "Edited and approved",
  deny: "Denied",
  rerun: "Run again",
  supply: "Answered",
};

/** @type {Record<string, [Tone, string]>} */
const OUTCOMES = { failed: ["bad", "failed"], unknown: ["bad", "outcome unknown"], denied: ["neutral", "denied"] };

/**
 * @param {RunEvent[]} events
 * @param {Draft} draft
 * @param {number} now the server's time
 * @param {boolean} isDriven a process is at work on the run, so its time runs
 */
export function triesOf(events, draft, now, isDriven) {
  const fold = new Fold();
  for (const event of [...events, ...draft.incidents]) {
    if ("elapsed_ms" in event) fold.milestone(event);
    else fold.incident(event);
  }
  if (fold.step)
    fold.step.fields = [
      ["Reasoning", draft.reasoning],
      ["Reply so far", draft.text],
    ];
  for (const span of fold.requests.values()) span.waited = now - fold.waitingSince;
  const latest = fold.tries.at(-1);
  if (latest && isDriven && (fold.step || fold.tools.size > 0)) latest.elapsed = fold.elapsedAt(now);
  return fold.tries;
}

class Fold {
  /** @type {Try[]} */
  tries = [];
  /** The model call in flight. @type {Span | undefined} */
  step;
  /** The tools in flight, by key. @type {Map<string, Span>} */
  tools = new Map();
  /** The calls that wait for a person, by key. @type {Map<string, Span>} */
  requests = new Map();
  /** @type {Map<string, unknown>} */
  arguments = new Map();
  waitingSince = 0;
  /** The last moment whose wall time and run time are both known. */
  anchor = { at: 0, elapsed: 0 };

  /** @param {number} at */
  elapsedAt(at) {
    return this.anchor.elapsed + Math.max(0, at - this.anchor.at);
  }

  /** @param {Omit<Span, "bars" | "fields"> & Partial<Span>} parts */
  add(parts) {
    const span = { bars: [], fields: [], ...parts };
    this.tries.at(-1)?.spans.push(span);
    return span;
  }

  /** @param {Milestone} event */
  milestone(event) {
    const [at, from] = [Date.parse(event.at), event.elapsed_ms];
    // The journal says that a step is next, not that it began: the run may have ended in the tools before it.
    const endedEarlier = event.type === "step_failed" && (event.error?.context?.step ?? event.step) < event.step;
    if (this.step && (endedEarlier || event.type === "succeeded")) {
      this.tries.at(-1)?.spans.pop();
      this.step = undefined;
    }
    if (["run_resumed", "succeeded", "failed"].includes(event.type)) this.closeAll(at);
    if (event.type === "run_started" || (event.type === "run_resumed" && event.reopened)) {
      this.tries.push({ bound: event.bound, spans: [], elapsed: 0 });
    }
    this.anchor = { at, elapsed: from };
    Object.assign(this.tries.at(-1) ?? {}, { elapsed: from });
    switch (event.type) {
      case "step_started":
        this.step = this.add({
          icon: "model",
          name: `Step ${event.step}`,
          note: "asking the model",
          first: true,
          from,
          bars: [{ kind: "model", from }],
        });
        break;
      case "step_finished":
        for (const call of event.calls) this.arguments.set(call.key, call.arguments);
        close(this.step, event, {
          note: event.origin?.model ?? "",
          fields: [
            ["Reasoning", event.reasoning],
            ["Reply", event.text],
            ["Provider", event.origin?.provider],
          ],
        });
        this.step = undefined;
        break;
      case "step_failed":
        close(this.step, event, {
          tone: "bad",
          note: event.error ? cause(event.error) : "the prompt was too long, and was trimmed",
        });
        this.step = undefined;
        break;
      case "tool_started":
        this.arguments.set(event.key, event.arguments);
        this.tools.set(
          event.key,
          this.add({
            icon: "tool",
            name: event.name,
            note: "running",
            from,
            bars: [{ kind: "tool", from }],
            fields: [["Arguments", json(event.arguments), true]],
          }),
        );
        break;
      case "tool_finished": {
        const started = this.tools.get(event.key);
        const [tone, word] = OUTCOMES[event.outcome] ?? [undefined, started ? "" : "answered by a person"];
        const note = event.error?.code === "Timeout" ? `timed out, ${word}` : word;
        const span = started ?? this.add({ icon: "tool", name: event.name, note, from });
        close(span, event, {
          tone,
          note,
          fields: [
            ["Arguments", json(this.arguments.get(event.key)), true],
            ["Result", event.output, true],
          ],
        });
        this.tools.delete(event.key);
        break;
      }
      case "waiting":
        this.waitingSince = at;
        for (const { key, name } of event.pending) {
          this.requests.set(
            key,
            this.add({
              icon: "person",
              name: "Waiting",
              note: `for a person, on ${name}`,
              tone: "warn",
              from,
              to: from,
            }),
          );
        }
        break;
      case "decided": {
        const fields = [
          ["Reason", event.reason],
          ["Arguments", json(event.arguments), true],
          ["Result", json(event.result), true],
          ["Decided by", event.by],
        ];
        const name = DECISIONS[event.decision] ?? words(event.decision);
        Object.assign(this.requests.get(event.key) ?? {}, {
          name,
          note: `by ${event.by}`,
          tone: undefined,
          waited: at - this.waitingSince,
          fields,
        });
        this.requests.delete(event.key);
        break;
      }
    }
  }

  /** Ends what the journal leaves open, at the last moment that it knows of. @param {number} at */
  closeAll(at) {
    for (const span of [this.step, ...this.tools.values()])
      close(span, { elapsed_ms: this.anchor.elapsed }, { tone: "warn", note: "did not finish" });
    for (const span of this.requests.values())
      Object.assign(span, { name: "Not decided", note: "", waited: at - this.waitingSince });
    this.step = undefined;
    this.tools.clear();
    this.requests.clear();
  }

  /** @param {Incident} event */
  incident(event) {
    const { step } = this;
    const attempt = step?.bars.at(-1);
    if (!step || !attempt) return;
    const from = this.elapsedAt(Date.parse(event.at));
    const why = event.error ? cause(event.error) : "";
    if (event.type === "breaker") {
      this.add({
        icon: "alert",
        name: `Breaker ${event.state.replaceAll("_", "-")}`,
        note: event.origin.model,
        from,
        to: from,
      });
      return;
    }
    const to = from + (event.type === "failover" ? 0 : (event.wait_secs ?? 0) * 1000);
    const bars = to > from ? [{ kind: "idle", from, to }] : [];
    Object.assign(attempt, { to: from, kind: event.error ? "bad" : attempt.kind });
    step.bars.push(...bars.map((bar) => ({ ...bar })), { kind: "model", from: to });
    /** @type {Span["fields"]} */
    const fields = [["Wait", to > from ? duration(to - from) : ""]];
    const common = { tone: /** @type {Tone} */ ("warn"), from, to, bars, error: event.error, fields };
    if (event.type === "retry") this.add({ ...common, icon: "retry", name: "Retry", note: why });
    else if (event.type === "wait")
      this.add({
        ...common,
        icon: "clock",
        name: "Held back",
        note: event.reason === "queued" ? "by the rate limits" : "at the provider's request",
      });
    else {
      fields.push(
        ["From", `${event.from.provider} ${event.from.model}`],
        ["To", `${event.to.provider} ${event.to.model}`],
      );
      this.add({ ...common, icon: "failover", name: "Failover", note: `to ${event.to.model}` });
    }
  }
}

/**
 * @param {Span | undefined} span
 * @param {Pick<Milestone, "elapsed_ms" | "usage" | "error">} event
 * @param {Partial<Span>} changes
 */
function close(span, { elapsed_ms: to, usage, error }, changes) {
  if (!span) return;
  Object.assign(span, { to, usage, error }, changes);
  Object.assign(span.bars.at(-1) ?? {}, { to }, changes.tone && { kind: changes.tone });
}
