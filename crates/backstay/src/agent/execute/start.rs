//! A run's start-up, for every driver: chooses its agent, gathers its secrets, and writes its opening records.

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::executor::Executor;
use crate::agent::run::{Run, Source};
use crate::error::{Error, Result};
use crate::model::Bound;
use crate::run::{Input, Record, RunLog, nesting};

/// Ids appear in URLs, logs and idempotency keys.
const LONGEST_ID: usize = 256;

/// Whether a run may have this id.
pub fn check_run_id(id: &str) -> Result<()> {
    if id.is_empty() || id.len() > LONGEST_ID || id.contains(char::is_control) {
        return Err(Error::invalid_request(format!("a run's id is 1 to {LONGEST_ID} bytes of printable text")));
    }
    Ok(())
}

impl Executor {
    /// The executor that continues `run` after `log`, for a driver in another crate that keeps the log durably. With
    /// it comes the result of looking up the run's secrets. If that failed, the executor can only record the failure.
    pub async fn of(mut run: Run, log: &RunLog) -> Result<(Self, Result<()>)> {
        run.validate()?;
        run.options.is_kept_elsewhere = true;
        run.executor(log, run.linked_token()).await
    }

    /// The records that start a run from `input`, or resume it if there is none. A failed look-up then ends it.
    pub fn opening(&self, log: &RunLog, input: Option<&Input>, looked_up: Result<()>) -> Vec<Record> {
        let first = input.map_or_else(|| self.resume(log), |input| self.start(input));
        let rest = match looked_up {
            Ok(()) => self.inherited_decisions(log, &first),
            Err(error) => vec![self.failed(log, error)],
        };
        std::iter::once(first).chain(rest).collect()
    }
}

impl Run {
    pub(in crate::agent) fn validate(&self) -> Result<()> {
        // A sub-agent's id is its caller's and a little more, so it may pass the limit.
        if self.options.caller.is_none() {
            check_run_id(self.run_id())?;
        }
        nesting::check("the run's context", &self.options.context)?;
        if let Source::Input(input) = &self.source {
            input.messages().iter().try_for_each(|message| nesting::check_message("the run's input", message))?;
        }
        self.fault.clone().map_or_else(|| self.options.overrides.validate(), Err)
    }

    /// Becomes a run of the variant that had `log` last, and gives its executor with the result of the look-ups.
    pub(in crate::agent) async fn executor(
        &mut self,
        log: &RunLog,
        token: CancellationToken,
    ) -> Result<(Executor, Result<()>)> {
        if let Some(variant) = self.agent.variant_for(log)? {
            self.agent = variant;
        }
        let (agent, mut others) = (&self.agent.0, self.agent.0.client.redactor());
        if let Some(caller) = &self.options.caller {
            others = others.and(&caller.site().redactor);
        }
        let (mut secrets, began) = (agent.private.fixed(&others), Instant::now());
        let deadline = self.deadline_for(Bound::ToolExecution).earlier(self.deadline_for(Bound::TotalExecution));
        let context = self.options.context_for(log);
        let looked_up = tokio::select! {
            biased;
            done = agent.private.look_up(&context, &mut secrets) => done,
            () = token.cancelled() => Err(Error::cancelled()),
            () = tokio::time::sleep_until(deadline.instant()) => {
                Err(Error::timed_out(deadline.bound(), "the run's private data was not looked up"))
            }
        };
        Ok((Executor::new(&self.agent, &self.options, log, token, secrets, began)?, looked_up))
    }
}
