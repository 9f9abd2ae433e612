//! Shows what an agent is doing while it does it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use backstay::agent::AgentEvent;
use backstay::model::{ResultStatus, ToolResult};

use super::text::{elapsed, one_line};
use super::{ACTIVE, Console};

/// How much of arguments and results a line shows.
const WIDTH: usize = 120;

impl Console {
    /// A hook that shows an agent's steps and tool calls. Those of a sub-agent are indented, under its name.
    pub fn agent_observer(&self, sub_agent: Option<&str>) -> impl Fn(&str, &AgentEvent) + Send + Sync + use<> {
        let console = self.clone();
        let prefix = sub_agent.map(|name| format!("  {}: ", one_line(name, WIDTH))).unwrap_or_default();
        let running = Mutex::new(HashMap::new());
        move |run_id, event| {
            let mut running = running.lock().unwrap_or_else(PoisonError::into_inner);
            match event {
                AgentEvent::StepStarted { step, .. } => {
                    console.status(&format!("{prefix}step {step}: waiting for the model"))
                }
                AgentEvent::ToolStarted { call, .. } => {
                    running.insert((run_id.to_owned(), call.id.clone()), Instant::now());
                    let arguments = one_line(&call.arguments.to_string(), WIDTH);
                    console.progress(ACTIVE, &format!("{prefix}→ {} {arguments}", one_line(&call.name, WIDTH)));
                }
                AgentEvent::ToolFinished { result, .. } => {
                    console.tool_result(&prefix, result, running.remove(&(run_id.to_owned(), result.call_id.clone())));
                }
                _ => {}
            }
        }
    }

    /// A hook that prints the model's text as it comes.
    pub fn answer_observer(&self) -> impl Fn(&AgentEvent) + Send + Sync + use<> {
        let console = self.clone();
        // A terminal that has gone is no reason to stop halfway through a tool. The hang-up signal cancels the run.
        move |event| match event {
            AgentEvent::TextDelta { text } => drop(console.piece(text)),
            AgentEvent::StepFinished { .. } => drop(console.end_line()),
            AgentEvent::ReasoningDelta { .. } => console.status("thinking"),
            AgentEvent::Restarted { .. } => console.restarted(),
            _ => {}
        }
    }

    fn tool_result(&self, prefix: &str, result: &ToolResult, started: Option<Instant>) {
        let name = one_line(&result.name, WIDTH);
        let content = one_line(&result.content, 2 * WIDTH);
        let time = started.map(|started| format!(" ({})", elapsed(started.elapsed()))).unwrap_or_default();
        match result.status {
            ResultStatus::Ok => self.note(&format!("{prefix}← {name}{time} {}", one_line(&result.content, WIDTH))),
            ResultStatus::Failed => self.warn(&format!("{prefix}✗ {name}{time} {content}")),
            _ => self.warn(&format!("{prefix}? {name}{time} {content}")),
        }
    }
}
