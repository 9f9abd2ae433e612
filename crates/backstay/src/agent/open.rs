//! Finds a run's log: in its store, in a suspended run, or new.

use std::iter::successors;

use tokio_util::sync::CancellationToken;

use super::Run;
use super::journal::{Claim, Journal, Opened};
use super::run::Source;
use crate::error::{Error, ErrorCode, Result};
use crate::model::Bound;
use crate::run::RunLog;

impl Run {
    pub(super) async fn open(&mut self, token: &CancellationToken) -> Result<(RunLog, Option<Box<dyn Journal>>)> {
        let Some(store) = &self.agent.0.durability else {
            return match &mut self.source {
                Source::Suspended(run) => Ok((std::mem::take(&mut run.log), None)),
                Source::Input(_) if self.options.conversation.is_none() => Ok((RunLog::default(), None)),
                _ => Err(Error::configuration(format!("the agent `{}` has no store", self.agent.name()))),
            };
        };
        if let Source::Suspended(run) = &self.source {
            for (call_id, decision, by) in &run.decisions {
                match store.decide(self.run_id(), call_id, decision.clone(), by).await {
                    Err(error) if error.code == ErrorCode::Storage => return Err(error),
                    // If someone else was first or the wait is over, the run's outcome shows it.
                    _ => {}
                }
            }
        }
        let claim = || Claim {
            agent: self.agent.name(),
            run_id: self.run_id(),
            conversation: self.options.conversation.as_deref(),
            must_exist: !matches!(self.source, Source::Input(_)),
            reopens: self.options.reopen,
            managed: self.options.managed,
            outer_runs: successors(self.options.caller.as_ref(), |call| call.site().caller.as_ref())
                .map(|call| call.run_id())
                .collect(),
            token,
            deadline: self.deadline_for(Bound::TotalExecution),
        };
        let Opened { log, journal } = match store.open(claim()).await {
            // The conversation's last turn may be free to go on, with nobody driving it.
            Err(ref error) if let (ErrorCode::Waiting, Some(turn)) = (error.code, &error.context.run_id) => {
                let _ = self.agent.stored(turn).cancellation_token(token.clone()).await;
                store.open(claim()).await?
            }
            opened => opened?,
        };
        let stored = log.start().and_then(|start| start.input_digest);
        if stored.is_some() && self.input_digest().is_some_and(|given| Some(given) != stored) {
            let clash = format!("the run `{}` exists, with another input or context", self.run_id());
            return Err(Error::conflict(clash));
        }
        Ok((log, Some(journal)))
    }
}
