//! What `runs` prints. Nothing here reads a store.

use backstay::agent::PendingCall;
use backstay::model::{ResultStatus, ToolResult};
use backstay::store::{RunSummary, StoredRun, StoredStatus, TimelineEvent};
use backstay::{Decision, Message};
use serde_json::json;

use super::decide::Ruling;
use crate::commands::run::report::choices;
use crate::console::Console;
use crate::console::progress::incident;
use crate::console::text::{self, one_line};
use crate::failure::CommandResult;
use crate::flags::AgentFlags;
use crate::storage::StoreFlags;

/// How much of a message the timeline shows. `--json` has the whole.
const WIDTH: usize = 160;

pub fn list(runs: &[RunSummary], has_more: bool, console: &Console) -> CommandResult {
    let next = runs.last().filter(|_| has_more).map(|run| run.run_id.as_str());
    if console.wants_json() {
        return console.json(&json!({ "runs": runs, "next": next }));
    }
    let row = |run: &RunSummary| {
        let unknown = if run.unknown_outcomes.is_empty() { "" } else { ", unknown outcome" };
        let status = format!("{}{unknown}", status(run));
        let started = text::time(run.created_at);
        [run.run_id.clone(), run.agent.clone(), status, started, run.steps.to_string(), one_line(&run.title, 50)]
    };
    console.table(["RUN", "AGENT", "STATUS", "STARTED", "STEPS", "PROMPT"], runs.iter().map(row))?;
    if let Some(next) = next {
        console.note(&format!("There are older runs: add --before {}", text::shell_word(next)));
    }
    Ok(())
}

pub fn show(run: &StoredRun, flags: &StoreFlags, console: &Console) -> CommandResult {
    let (summary, answer, pending) = (&run.summary, run.answer(), run.pending());
    if console.wants_json() {
        let mut report = json!(summary);
        let details = [
            ("output_text", json!(answer.as_ref().map(|answer| &answer.output_text))),
            ("object", json!(answer.as_ref().map(|answer| &answer.object))),
            ("error", json!(run.error().map(backstay::Error::to_json))),
            ("flags", json!(AgentFlags::kept_by(run))),
            ("pending", json!(pending)),
            ("decisions", json!(run.decisions())),
            ("transcript", run.messages().map(|it| json!(it)).collect()),
        ];
        report
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.extend(details.clone().map(|(key, value)| (key.into(), value))));
        return console.json(&report);
    }
    let steps = text::count(summary.steps.into(), "step");
    let (id, spent) = (&summary.run_id, text::spent(&summary.usage));
    let mut lines = vec![format!("{id} · {} · {} · {steps} · {spent}\n", summary.agent, status(summary))];
    lines.extend(AgentFlags::kept_by(run).map(|kept| format!("flags: {}\n", one_line(&kept.to_string(), 4 * WIDTH))));
    for entry in run.timeline() {
        lines.extend(event_lines(&entry.event).iter().map(|line| format!("{}  {line}", text::time(entry.at))));
    }
    lines.extend(answer.map(|answer| format!("\n{}", answer.output_text)));
    if !pending.is_empty() {
        let until = summary.expires_at.map(|at| format!(" until {}", text::time(at))).unwrap_or_default();
        lines.push(format!("\nIt waits for a person{until}.\n{}", choices(id, &pending, flags)));
    }
    console.line(&lines.join("\n"))
}

pub fn decided(
    ruling: &Ruling,
    calls: &[PendingCall],
    run: &StoredRun,
    is_served: Option<bool>,
    flags: &StoreFlags,
    console: &Console,
) -> CommandResult {
    let (id, by, pending) = (ruling.run_id(), ruling.by(), run.pending());
    // Recovery leaves a row to its batch.
    let is_row = run.summary.batch.is_some();
    let is_served = if is_row { Some(false) } else { is_served };
    let next = if !pending.is_empty() {
        format!("The run still waits.\n{}", choices(id, &pending, flags))
    } else if is_row {
        "The run is a row of a batch. To continue it, run the same `backstay batch` command again.".to_owned()
    } else if is_served.is_none() {
        format!("A running `backstay serve` continues the run. Without one: {}", flags.command(&["runs", "resume", id]))
    } else if is_served == Some(true) {
        format!(
            "The running `backstay serve` continues the run. To follow it: {}",
            flags.command(&["runs", "show", id])
        )
    } else {
        format!("No `backstay serve` is running. To continue the run: {}", flags.command(&["runs", "resume", id]))
    };
    if console.wants_json() {
        console.note(&next);
        return console.json(&json!({
            "run_id": id,
            "status": run.summary.status,
            "decided": calls,
            "by": by,
            "pending": pending,
            "served": is_served,
        }));
    }
    // The stored decision has had its secrets removed, and the typed one has not.
    let stored = run.decisions().into_iter().rfind(|decided| decided.by == by);
    let said = stored.map(|decided| verdict(&decided.decision, &by)).unwrap_or_default();
    for PendingCall { call, .. } in calls {
        let (name, arguments) = (one_line(&call.name, WIDTH), one_line(&call.arguments.to_string(), WIDTH));
        console.line(&format!("{name} {arguments}: {said}"))?;
    }
    console.line(&next)
}

pub fn cancelled(id: &str, status: StoredStatus, console: &Console) -> CommandResult {
    if console.wants_json() {
        return console.json(&json!({ "run_id": id, "status": status }));
    }
    console.line(&match status {
        StoredStatus::Cancelled => format!("The run {id} is cancelled."),
        StoredStatus::Running | StoredStatus::Waiting => {
            format!("The run {id} will start nothing more. The process that has it has yet to answer.")
        }
        _ => format!("The run {id} {} before it could be stopped.", status.name()),
    })
}

pub fn pruned(count: usize, console: &Console) -> CommandResult {
    if console.wants_json() {
        return console.json(&json!({ "deleted": count }));
    }
    console.line(&format!("Deleted {}.", text::count(count as u64, "run")))
}

fn status(run: &RunSummary) -> &'static str {
    match run.status {
        StoredStatus::Running if run.agent_missing => "no agent",
        StoredStatus::Running if !run.attended => "unattended",
        status => status.name(),
    }
}

/// An event's lines in the timeline.
fn event_lines(event: &TimelineEvent) -> Vec<String> {
    match event {
        TimelineEvent::Input { message } => message_lines("prompt", message),
        TimelineEvent::Reply { message } => message_lines("model", message),
        TimelineEvent::Call { event } => incident(event).into_iter().collect(),
        TimelineEvent::ToolFinished { result } => vec![result_line(result)],
        TimelineEvent::Waiting { .. } => vec!["waits for a person".to_owned()],
        TimelineEvent::Resumed => vec!["resumed".to_owned()],
        TimelineEvent::Decided { by, decision, .. } => vec![verdict(decision, by)],
        TimelineEvent::EditRefused { error } | TimelineEvent::Failed { error } => {
            vec![one_line(&error.to_string(), 4 * WIDTH)]
        }
        _ => Vec::new(),
    }
}

fn message_lines(speaker: &str, message: &Message) -> Vec<String> {
    let said = Some(message.text()).filter(|said| !said.is_empty());
    let said = said.map(|said| format!("{speaker}: {}", one_line(&said, WIDTH)));
    let calls = message.tool_calls().map(|call| one_line(&format!("→ {} {}", call.name, call.arguments), WIDTH));
    said.into_iter().chain(calls).chain(message.tool_results().map(result_line)).collect()
}

fn result_line(result: &ToolResult) -> String {
    let sign = match result.status {
        ResultStatus::Ok => '←',
        ResultStatus::Failed => '✗',
        _ => '?',
    };
    one_line(&format!("{sign} {} {}", result.name, result.content), WIDTH)
}

fn verdict(decision: &Decision, by: &str) -> String {
    let line = match decision {
        Decision::Approve => format!("approved by {by}"),
        Decision::Edit { arguments } => format!("approved by {by}, with the arguments {arguments}"),
        Decision::Deny { reason } if reason.is_empty() => format!("denied by {by}"),
        Decision::Deny { reason } => format!("denied by {by}: {reason}"),
        Decision::Supply { result } => format!("answered by {by} with {result}"),
        _ => format!("to be run again, says {by}"),
    };
    one_line(&line, 2 * WIDTH)
}
