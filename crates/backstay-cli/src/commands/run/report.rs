//! Prints how a run ended, wherever it ran.

use std::time::Duration;

use backstay::agent::{AgentRun, PendingCall, WaitReason};
use backstay::model::{JsonObject, Message, ResultStatus};
use backstay::{Error, ErrorCode};
use serde_json::json;

use crate::console::{Console, text};
use crate::failure::{CommandResult, Failure};
use crate::storage::StoreFlags;

const IDEMPOTENT_HINT: &str = "If a tool only reads, set `idempotent = true` on it, and the model can try it again.";

/// `shown` says that the answer has been printed as it came.
pub fn answered(run: AgentRun, shown: bool, took: Duration, console: &Console) -> CommandResult {
    if console.wants_json() {
        let mut report = json!({
            "run_id": run.run_id,
            "status": "succeeded",
            "output_text": run.output_text,
            "steps": run.steps,
            "usage": run.usage_total,
            "unknown_outcomes": run.unknown_outcomes(),
        });
        if let (Some(report), Some(object)) = (report.as_object_mut(), run.object) {
            report.insert("object".into(), object);
        }
        return console.json(&report);
    }
    match &run.object {
        Some(object) => console.json(object)?,
        None => console.line(if shown { "" } else { &run.output_text })?,
    }
    for result in run.unknown_outcomes() {
        console.tell(&format!("A call of {} {}.", text::one_line(&result.name, 200), why(WaitReason::UnknownOutcome)));
    }
    if !run.unknown_outcomes().is_empty() {
        console.note(IDEMPOTENT_HINT);
    }
    let steps = text::count(run.steps.into(), "step");
    console.note(&format!("{steps} · {} · {}", text::spent(&run.usage_total), text::elapsed(took)));
    Ok(())
}

pub fn waiting(run_id: &str, pending: &[PendingCall], flags: &StoreFlags, console: &Console) -> CommandResult {
    console.tell(&format!("The run {run_id} waits for a person.\n{}", choices(run_id, pending, flags)));
    if pending.iter().any(|call| call.reason == WaitReason::UnknownOutcome) {
        console.note(IDEMPOTENT_HINT);
    }
    if console.wants_json() {
        console.json(&json!({ "run_id": run_id, "status": "waiting", "pending": pending }))?;
    }
    Err(Failure::Reported(ErrorCode::Waiting))
}

pub fn failed(error: Error, run_id: Option<String>) -> Failure {
    let mut fields = JsonObject::from_iter([("run_id".into(), json!(run_id)), ("status".into(), json!("failed"))]);
    if let Some(so_far) = error.partial_run() {
        fields.extend([("steps".into(), json!(so_far.steps)), ("usage".into(), json!(so_far.usage_total))]);
        let results = so_far.transcript.iter().flat_map(Message::tool_results);
        let unknown: Vec<_> = results.filter(|result| result.status == ResultStatus::Unknown).collect();
        fields.insert("unknown_outcomes".into(), json!(unknown));
    }
    Failure::Work { error, fields }
}

/// Each call in full, why it waits, and the commands that decide on it.
pub fn choices(run_id: &str, pending: &[PendingCall], flags: &StoreFlags) -> String {
    let describe = |pending: &PendingCall| {
        let command =
            |verb, more: &[&str]| flags.command(&[&["runs", verb, run_id, "--call", &pending.id], more].concat());
        let commands = match pending.reason {
            WaitReason::Approval => vec![command("approve", &[]), command("deny", &[])],
            _ => {
                vec![command("resolve", &["--rerun"]), command("resolve", &["--result", "TEXT"]), command("deny", &[])]
            }
        };
        let (name, arguments) = (text::one_line(&pending.call.name, 200), pending.call.arguments.to_string());
        let cause = pending.cause.iter().map(|cause| format!(" ({})", text::one_line(cause, 1000))).collect::<String>();
        let (arguments, why) = (text::printable_json(&arguments), why(pending.reason));
        format!("{name} {arguments} {why}{cause}:\n  {}", commands.join("\n  "))
    };
    pending.iter().map(describe).collect::<Vec<_>>().join("\n")
}

/// Follows the call's name.
pub fn why(reason: WaitReason) -> &'static str {
    match reason {
        WaitReason::Approval => "needs approval",
        WaitReason::UnknownOutcome => "started and gave no answer, so it may have had its effect",
        _ => "was called before its tool was changed or removed",
    }
}
