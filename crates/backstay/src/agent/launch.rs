//! Takes a run from its request to its next rest: finds its log, gathers its secrets, and hands it to the driver.

use std::future::pending;

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Run;
use super::driver;
use super::execute::{mark_span_failed, unknown_calls};
use super::run::{Options, Source};
use crate::error::{Error, Result};
use crate::model::{Bound, Digest};
use crate::policy::Deadline;
use crate::run::{Outcome, RunLog, RunStatus};

impl Run {
    /// Runs until there is an answer, a failure, or a call that needs a person. Dropping the future cancels the run.
    pub async fn outcome(self) -> Result<Outcome> {
        let token = self.linked_token();
        let _cancel_on_drop = token.clone().drop_guard();
        if self.agent.0.durability.is_none() {
            return self.launch(token).await;
        }
        // A task outlives a dropped future for long enough to record the cancellation.
        let lost = |error| Err(Error::cancelled().with_source(error));
        let is_managed = self.options.manager.is_some();
        let mut outcome = tokio::spawn(self.launch(token)).await.unwrap_or_else(lost)?;
        if let Outcome::Suspended(run) = &mut outcome {
            run.is_kept = !is_managed;
        }
        Ok(outcome)
    }

    /// A token that fires with the run's own, and that may be fired without touching the caller's.
    pub(super) fn linked_token(&self) -> CancellationToken {
        let outer = self.options.token.as_ref().or(self.agent.0.token.as_ref());
        outer.map(CancellationToken::child_token).unwrap_or_default()
    }

    pub(super) fn launch(mut self, token: CancellationToken) -> impl Future<Output = Result<Outcome>> + Send {
        let span = tracing::info_span!(
            "invoke_agent",
            otel.name = format_args!("invoke_agent {}", self.agent.name()),
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = self.agent.name(),
            gen_ai.provider.name = self.agent.0.client.provider_name(),
            gen_ai.request.model = &*self.agent.0.model,
            gen_ai.conversation.id = self.options.conversation,
            backstay.run.id = self.run_id(),
            error.type = tracing::field::Empty,
            otel.status_code = tracing::field::Empty,
        );
        // A token has one parent, so where the run has its own, the agent's is watched.
        let agents = self.agent.0.token.clone().filter(|_| self.options.token.is_some());
        let run = async move {
            let follow_agents = async {
                if let Some(agents) = agents {
                    agents.cancelled().await;
                    token.cancel();
                }
                pending().await
            };
            let outcome = tokio::select! {
                biased;
                never = follow_agents => never,
                outcome = Box::pin(self.drive_to_rest(&token)) => outcome,
            };
            outcome.inspect_err(mark_span_failed)
        };
        run.instrument(span)
    }

    async fn drive_to_rest(&mut self, token: &CancellationToken) -> Result<Outcome> {
        self.validate()?;
        let (mut log, journal) = self.open(token).await?;
        let committed = log.records().len();
        // A store ends an overdue wait in the claim. One that has ended since is left for the next claim, because a
        // waiting run has no owner that could write.
        let expiry = log.expiry(self.agent.clock().now()).filter(|_| journal.is_none());
        if expiry.is_none()
            && let Some(outcome) = self.is_at_rest(&log).then(|| log.outcome(self.run_id())).flatten()
        {
            return self.reported(&log, outcome);
        }
        expiry.into_iter().for_each(|failure| log.push(failure));
        let stopped = async { Some(journal.as_ref()?.stopped().await) };
        let (executor, looked_up) = tokio::select! {
            biased;
            gathered = self.executor(&log, token.clone()) => gathered?,
            Some(error) = stopped => return Err(self.left_unfinished(error)),
        };
        // A vault that is down for a moment must not end a run that recovery, or its caller, can take up again.
        let is_kept = journal.is_some() && committed > 0 && self.options.manager.is_none() && !token.is_cancelled();
        if is_kept && let Err(error) = &looked_up {
            return Err(executor.failed(&log, error.clone()).body.error.unwrap_or_else(Error::cancelled));
        }
        // A sealed decision is opened to seal it again, so all the secrets must be known.
        let sealed = if looked_up.is_ok() { executor.seal_decisions(&mut log) } else { Vec::new() };
        for number in sealed {
            if let Some(journal) = &journal {
                journal.overwrite(&log, number).await?;
            }
        }
        if !self.is_at_rest(&log) {
            let input = if let (Source::Input(input), 0) = (&self.source, committed) { Some(input) } else { None };
            executor.opening(&log, input, looked_up).into_iter().for_each(|record| log.push(record));
        }
        let driven = driver::drive(&executor, &mut log, committed, journal.as_deref()).await;
        drop(journal);
        let mut outcome = match driven {
            Ok(()) => self.reported(&log, log.outcome(self.run_id()).unwrap_or_else(|| Err(Error::cancelled()))),
            Err(error) => Err(self.left_unfinished(error)),
        };
        if let Ok(Outcome::Suspended(run)) = &mut outcome {
            run.redactor = executor.redactor();
        }
        executor.announce_outcome(&outcome);
        outcome
    }

    /// Tells an outer run of the calls of unknown outcome, and says in an error whether trying again could repeat a
    /// side effect.
    fn reported(&self, log: &RunLog, outcome: Result<Outcome>) -> Result<Outcome> {
        let has_effects = |name: &str| self.agent.0.tools.get(name).is_none_or(|tool| !tool.is_idempotent());
        if let Some(caller) = &self.options.caller {
            caller.set_unknown_inside(unknown_calls(log, has_effects));
        }
        outcome.map_err(|mut error| {
            error.context.acted = !self.is_continued() && log.may_have_acted(has_effects);
            error
        })
    }

    /// The store goes on with the run, so its caller gets no transcript to go on with too, and must not start afresh.
    fn left_unfinished(&self, mut error: Error) -> Error {
        error.context.run_id = Some(self.run_id().to_owned());
        error.context.acted = !self.is_continued();
        error
    }

    /// Whether trying again, as this run was started, continues it.
    fn is_continued(&self) -> bool {
        let Options { reopen, manager, caller, .. } = &self.options;
        self.agent.0.durability.is_some() && (*reopen || manager.is_some()) && caller.is_none()
    }

    fn is_at_rest(&self, log: &RunLog) -> bool {
        match log.machine().status() {
            _ if log.records().is_empty() => false,
            RunStatus::Running => false,
            // Someone resumed a sub-agent's run by its id, or format 1 left it so. Its outer run does the waiting.
            RunStatus::Waiting if self.options.caller.is_some() => false,
            RunStatus::Waiting => log.machine().undecided().next().is_some(),
            RunStatus::Succeeded => true,
            RunStatus::Failed => !self.options.reopen,
        }
    }

    pub(super) fn deadline_for(&self, bound: Bound) -> Deadline {
        let bound = self.agent.overrides().under(&self.options.overrides).timeouts().get(bound);
        Deadline::after(bound).earlier(self.options.deadline)
    }

    pub(super) fn input_digest(&self) -> Option<Digest> {
        let Source::Input(input) = &self.source else { return None };
        input.digest(&self.options.context)
    }
}
