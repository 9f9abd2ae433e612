// A call that waits for a person, with the buttons to decide.

/** @import { Child, PendingCall, Run } from "../types.js" */
import { parse, post, runPath } from "../api.js";
import { h, icon } from "../dom.js";
import { json } from "../format.js";
import { field, when } from "../parts.js";
import { actionButton, dialogButton } from "../shell.js";

/** @type {Record<string, [string, string]>} */
const REASONS = {
  approval: ["needs approval", ""],
  unknown_outcome: [
    "has an unknown outcome",
    "It started and gave no answer, so it may have had its effect. Find out before you run it again.",
  ],
  tool_changed: ["has changed", "The tool has gone or changed since the model made this call."],
};

/** @param {Run} run @param {() => Child} [about] which run it is, where the page does not say */
export function requests(run, about) {
  return run.pending.map((pending) => {
    const [state, advice] = REASONS[pending.reason] ?? ["needs a decision", ""];
    const title = h(
      ".line",
      {},
      h("span.line.toned.warn", {}, icon("person")),
      h("h2", {}, h("code", {}, pending.call.name), ` ${state}`),
    );
    const times = h(
      "span.muted",
      {},
      "Asked ",
      when(run.updated_at),
      run.expires_at && [", expires ", when(run.expires_at)],
    );
    return h(
      "section.card.request",
      { "data-key": `${run.run_id} ${pending.id}`, "aria-label": `${pending.call.name} ${state}` },
      h("header", {}, title, times),
      h(
        ".body",
        {},
        about?.(),
        advice && h("p", {}, advice),
        pending.cause && field(pending.reason === "approval" ? "Last edit" : "Cause", pending.cause),
        field("Arguments", json(pending.call.arguments), true),
        h(".actions", {}, buttons(run, pending)),
      ),
    );
  });
}

/** @param {Run} run @param {PendingCall} pending */
function buttons(run, pending) {
  const { name, arguments: asked } = pending.call;
  /** @type {(verb: string, done: string, body?: object) => Promise<string>} */
  const decide = (verb, done, body = {}) =>
    post(`${runPath(run.run_id)}/${verb}`, { call: pending.id, by: "dashboard", ...body }).then(() => done);
  const isApproval = pending.reason === "approval";
  const deny = dialogButton(
    isApproval ? "Deny" : "Fail the call",
    { kind: "danger" },
    {
      title: `${isApproval ? "Deny" : "Fail"} ${name}`,
      confirm: isApproval ? "Deny" : "Fail the call",
      body: () => [h("label", {}, "Reason, which the model is told", h("input", { name: "reason" }))],
      submit: (value) => decide("deny", `${name} will not run.`, { reason: value("reason") }),
    },
  );
  if (isApproval) {
    const edit = dialogButton(
      "Edit",
      {},
      {
        title: `Approve ${name} with other arguments`,
        confirm: "Approve",
        body: () => [
          h(
            "label",
            {},
            "Arguments, as JSON",
            h("textarea.mono", { name: "arguments", rows: "9", spellcheck: "false" }, json(asked)),
          ),
        ],
        submit: async (value) => decide("approve", `Approved ${name}.`, { arguments: parse(value("arguments")) }),
      },
    );
    return [
      actionButton("Approve", { icon: "check", kind: "primary" }, () => decide("approve", `Approved ${name}.`)),
      edit,
      deny,
    ];
  }
  const supply = dialogButton(
    "Supply a result",
    { kind: "primary" },
    {
      title: `Answer ${name} without running it`,
      confirm: "Supply",
      body: () => [
        h(
          "label",
          {},
          "Result, as the model will read it",
          h("textarea.mono", { name: "result", rows: "5", required: true }),
        ),
      ],
      submit: (value) => decide("resolve", `Answered ${name}.`, { result: value("result") }),
    },
  );
  const rerun = dialogButton(
    "Run again",
    { icon: "retry" },
    {
      title: `Run ${name} again?`,
      confirm: "Run again",
      body: () => [
        h(
          "p.muted",
          {},
          "If the first call had its effect, this repeats it, unless the tool goes by its idempotency key.",
        ),
      ],
      submit: () => decide("resolve", `${name} will run again.`, { rerun: true }),
    },
  );
  return [supply, rerun, deny];
}
