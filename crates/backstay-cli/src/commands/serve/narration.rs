//! The log's lines about fires and runs.

use backstay::AgentEvent;
use backstay::agent::WaitReason;
use backstay::model::ResultStatus;
use backstay::schedule::{JobEvent, RunRecord};

use super::log::{Level, Log};
use crate::commands::jobs::view::{detail, took};
use crate::commands::run::report::why;
use crate::console::progress::{incident, is_trouble};
use crate::console::text;

const WAITS: &str = "waits for a person; `backstay runs show` says why";

pub fn job_event(event: &JobEvent, log: &Log) {
    let say = |record: &RunRecord, level, event, message: String| log.about(&record.fire_id, level, event, &message);
    match event {
        JobEvent::Fired(record) => say(record, Level::Info, "fired", "fired".to_owned()),
        JobEvent::TakenOver(record) => {
            say(record, Level::Info, "taken_over", "is taken over from a process that stopped or died".to_owned());
        }
        // The answer stays out of the log, which more people can read than the store.
        JobEvent::Succeeded(record) => {
            let spent = record.usage.as_ref().map(|usage| format!(" ({})", text::spent(usage))).unwrap_or_default();
            say(record, Level::Info, "succeeded", format!("succeeded in {}{spent}", took(record).unwrap_or_default()));
        }
        JobEvent::Retrying(record) => {
            let (attempt, next) = (record.attempt, record.retry_at.map(text::time).unwrap_or_default());
            say(
                record,
                Level::Warn,
                "retrying",
                format!("is tried again at {next}; attempt {attempt}: {}", detail(record)),
            );
        }
        JobEvent::Failed(record) => {
            let attempts = text::count(record.attempt.into(), "attempt");
            say(record, Level::Error, "failed", format!("failed after {attempts}: {}", detail(record)));
        }
        JobEvent::Waiting(record) => say(record, Level::Warn, "waiting", WAITS.to_owned()),
        JobEvent::Cancelled(record) => say(record, Level::Warn, "cancelled", "was cancelled".to_owned()),
        JobEvent::Skipped(record) => say(record, Level::Warn, "skipped", format!("was skipped ({})", detail(record))),
        JobEvent::Paused { job } => log.info("paused", format!("the job {job} is paused")),
        JobEvent::Resumed { job } => log.info("resumed", format!("the job {job} is resumed")),
        JobEvent::Lagged { missed } => {
            log.warn("lagged", format!("{missed} events are not logged; `backstay jobs history` has them"));
        }
        // The library warns of a failing store by itself, once for all jobs.
        _ => {}
    }
}

/// What goes wrong inside any run, though the run may yet succeed.
pub fn trouble(run_id: &str, event: &AgentEvent, log: &Log) {
    match event {
        AgentEvent::Call { event } if is_trouble(event) => {
            log.about(run_id, Level::Warn, "call_failed", &incident(event).unwrap_or_default());
        }
        AgentEvent::ToolFinished { result, .. } if result.status == ResultStatus::Unknown => {
            let message = format!("has a call of {} that {}", result.name, why(WaitReason::UnknownOutcome));
            log.about(run_id, Level::Warn, "unknown_outcome", &message);
        }
        _ => {}
    }
}

/// For a run that is no fire.
pub fn run_event(run_id: &str, event: &AgentEvent, log: &Log) {
    let say = |level, event, message: &str| log.about(run_id, level, event, message);
    match event {
        AgentEvent::RunStarted { resumed: false, .. } => say(Level::Info, "started", "started"),
        AgentEvent::RunStarted { resumed: true, .. } => say(Level::Info, "continued", "is continued"),
        AgentEvent::Suspended { .. } => say(Level::Warn, "waiting", WAITS),
        AgentEvent::Done { run } => {
            say(Level::Info, "succeeded", &format!("succeeded ({})", text::spent(&run.usage_total)))
        }
        AgentEvent::Failed { error } if error.code == backstay::ErrorCode::Cancelled => {
            say(Level::Warn, "cancelled", &format!("stopped: {}", error.message));
        }
        AgentEvent::Failed { error } => say(Level::Error, "failed", &format!("failed: {error}")),
        _ => {}
    }
}
