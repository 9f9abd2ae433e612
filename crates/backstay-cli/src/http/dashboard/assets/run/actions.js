// The buttons that start, resume and cancel runs.

/** @import { RunSummary } from "../types.js" */
import { post, runPath, session } from "../api.js";
import { h } from "../dom.js";
import { actionButton, dialogButton } from "../shell.js";

export function newRunButton() {
  return dialogButton(
    "New run",
    { icon: "plus", kind: "primary" },
    {
      title: "Start a run",
      confirm: "Start",
      body: () => [
        h(
          "label",
          {},
          "Agent",
          h(
            "select",
            { name: "agent", required: true },
            session.status?.agents.map((name) => h("option", { value: name }, name)),
          ),
        ),
        h("label", {}, "Prompt", h("textarea", { name: "prompt", rows: "5", required: true, autofocus: true })),
      ],
      async submit(field) {
        const run = await post("runs", { agent: field("agent"), prompt: field("prompt"), stream: true });
        location.hash = `#/${runPath(run.run_id)}`;
        return "The run has started.";
      },
    },
  );
}

/** @param {RunSummary} run @param {string} [kind] */
export function resumeButton(run, kind) {
  return actionButton("Resume", { icon: "retry", kind }, async () => {
    await post(`${runPath(run.run_id)}/resume`);
    location.hash = `#/${runPath(run.run_id)}`;
    return "The run goes on from where it stopped.";
  });
}

/** @param {RunSummary} run */
export function cancelButton(run) {
  return dialogButton(
    "Cancel run",
    { icon: "cross", kind: "danger" },
    {
      title: "Cancel this run?",
      confirm: "Cancel the run",
      body: () => [
        h(
          "p.muted",
          {},
          "A tool that is running is stopped, and may or may not have had its effect. The run can be resumed later.",
        ),
      ],
      submit: () => post(`${runPath(run.run_id)}/cancel`).then(() => "The run is being cancelled."),
    },
  );
}
