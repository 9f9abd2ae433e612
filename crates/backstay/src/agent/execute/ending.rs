//! How a run comes to rest: its failure, a person's decisions, and the outcome that a log stands for.

use super::Executor;
use crate::error::{Error, ErrorCode};
use crate::run::{Entry, Failure, Record, RunLog, broken};

impl Executor {
    /// Performs [`Action::Fail`](crate::run::Action::Fail).
    pub fn fail(&self, log: &RunLog, failure: Failure) -> Record {
        let name = |position| log.call(position).map(|call| call.name.clone());
        let error = match failure {
            Failure::MaxSteps => {
                let message = format!("the model was not done after max_steps of {}", log.machine().limits().max_steps);
                Some(Error::new(ErrorCode::MaxStepsExceeded, message))
            }
            Failure::Tool(position) => log.open_calls().get(position).and_then(|open| {
                let mut error = open.error.clone()?;
                error.message = format!("tool `{}`: {}", open.call.name, error.message);
                Some(error)
            }),
            Failure::Repeated(position) => name(position).map(|name| {
                let message = format!("the model keeps repeating a call of `{name}` that keeps failing");
                let mut error = Error::new(ErrorCode::ToolExecutionFailed, message);
                error.context.tool = Some(name);
                error
            }),
            Failure::BadReply => {
                log.latest(|entry| matches!(entry, Entry::Replied(_))).and_then(|r| r.body.error.clone())
            }
        };
        let mut error = error.unwrap_or_else(|| broken("why it failed"));
        error.context.step = Some(log.machine().steps().max(1));
        self.failed(log, error)
    }

    /// The record that ends a run whose token has fired or whose deadline has passed. It names the tool that was cut off.
    pub fn interrupted(&self, log: &RunLog) -> Option<Record> {
        let mut error = self.interruption()?;
        let is_same = |own: &Error| own.code == error.code && own.context.bound == error.context.bound;
        let cut_off = log.open_calls().iter().find(|open| open.error.as_ref().is_some_and(is_same));
        if let Some(call) = cut_off.map(|open| &open.call).or_else(|| log.call(log.machine().running().next()?)) {
            (error.context.tool, error.context.step) = (Some(call.name.clone()), Some(log.machine().steps()));
        }
        Some(self.failed(log, error))
    }

    /// The record that ends a run with `error`.
    pub fn failed(&self, log: &RunLog, error: Error) -> Record {
        let mut record = self.record(Entry::Failed);
        record.body.error = Some(log.located(error.redacted(&self.0.secrets.everywhere)));
        record
    }
}

pub(in crate::agent) fn mark_span_failed(error: &Error) {
    tracing::Span::current()
        .record("error.type", tracing::field::display(error.code))
        .record("otel.status_code", "ERROR");
}
