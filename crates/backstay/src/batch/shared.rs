//! What a batch's rows share, and what each one does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Batch;
use super::outage::Outage;
use super::row::Row;
use crate::agent::answer::AnswerFormat;
use crate::agent::journal::Manager;
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Message, ResultStatus, ToolResult};
use crate::policy::Meter;
use crate::run::{AgentEvent, AgentRun, Input, since_last_answer};

/// How often one row waits as a provider asks, and tries again.
const MOST_PAUSES: usize = 3;

/// How soon a paused row sees that the batch is stopping.
const PAUSE_STEP: Duration = Duration::from_millis(250);

pub(super) struct Shared {
    pub(super) batch: Batch,
    format: Option<Arc<AnswerFormat>>,
    meter: Meter,
    token: CancellationToken,
    outage: Outage,
}

impl Shared {
    pub(super) fn new(batch: Batch, meter: Meter, token: CancellationToken) -> Result<Self> {
        let format = batch.schema.clone().map(AnswerFormat::raw).transpose()?;
        Ok(Self { outage: Outage::new(batch.concurrency), batch, format, meter, token })
    }

    /// An `Err` stops the batch.
    pub(super) async fn row(self: Arc<Self>, key: String, input: Input) -> Result<Row> {
        let run_id = self.batch.run_id(&key);
        self.wait_out_pause().await?;
        // With the budget spent, a new run could only fail, so none is begun. A stored run may have its answer.
        if let Err(spent) = self.meter.check()
            && !self.batch.has_run(&run_id).await?
        {
            return Err(spent);
        }
        let (mut result, is_stored) = self.attempt(&run_id, input.clone(), false).await;
        let mut replayed = is_stored;
        if let (true, Err(error)) = (is_stored, &result)
            && self.reopens(&run_id, error).await?
        {
            (result, replayed) = self.attempt(&run_id, input.clone(), true).await;
        }
        let mut pauses = 0;
        let mut repeats = 0;
        while let (false, Err(error)) = (replayed, &result) {
            if self.outage.heed(error)? && pauses < MOST_PAUSES && self.can_repeat(error) {
                pauses += 1;
            } else if is_garbled(error) && repeats < self.batch.agent.max_retries() && self.can_repeat(error) {
                repeats += 1;
            } else {
                break;
            }
            self.wait_out_pause().await?;
            (result, replayed) = self.attempt(&run_id, input.clone(), true).await;
        }
        // In a rerun, the rows that always fail come one after another. They must not look like an outage.
        if !is_stored {
            self.outage.count(result.as_ref().err().filter(|error| may_pass(error)))?;
        }
        match result {
            Err(error) if self.concerns_all(&error) => Err(error),
            result => {
                let unknown_outcomes = unknown_outcomes(&result);
                Ok(Row {
                    key,
                    run_id,
                    result: result.and_then(|run| self.with_object(run)),
                    unknown_outcomes,
                    replayed,
                })
            }
        }
    }

    /// A stored run may have answered before the batch had its schema.
    fn with_object(&self, mut run: AgentRun) -> Result<AgentRun> {
        if let (Some(format), None) = (&self.format, &run.object) {
            let misfit = |why| {
                Error::new(ErrorCode::InvalidResponse, format!("the stored answer does not fit the schema: {why}"))
            };
            run.object = Some(format.read(&run.output_text).map_err(misfit)?);
        }
        Ok(run)
    }

    async fn wait_out_pause(&self) -> Result<()> {
        while !self.outage.pause().is_zero() {
            if self.is_stopping() {
                return Err(Error::cancelled());
            }
            tokio::time::sleep(self.outage.pause().min(PAUSE_STEP)).await;
        }
        Ok(())
    }

    /// Without a store a run would start over, and repeat its tools.
    fn can_repeat(&self, error: &Error) -> bool {
        self.batch.agent.0.durability.is_some() || error.partial_run().is_none_or(|run| run.steps == 0)
    }

    /// Whether a stored failure gets another try.
    async fn reopens(&self, run_id: &str, error: &Error) -> Result<bool> {
        if error.code == ErrorCode::Cancelled && self.batch.was_cancelled_on_request(run_id).await? {
            return Ok(self.batch.retry_failed);
        }
        Ok(self.batch.retry_failed || may_pass(error) || may_concern_all(error))
    }

    /// Also says whether the outcome was a stored one.
    async fn attempt(&self, run_id: &str, input: Input, reopen: bool) -> (Result<AgentRun>, bool) {
        let ran = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&ran);
        let mut run = self.batch.agent.start(input).id(run_id).cancellation_token(self.token.clone());
        run.options.meter = Some(self.meter.clone());
        run.options.reopen = reopen;
        run.options.manager = Some(Manager::Batch(self.batch.name.clone()));
        run.options.format.clone_from(&self.format);
        let run = run.on_event(move |event| {
            // A run that is set aside fails without starting.
            if let AgentEvent::RunStarted { .. } | AgentEvent::Failed { .. } = event {
                flag.store(true, Ordering::Relaxed);
            }
        });
        let result = run.await;
        let has_log = result.as_ref().err().is_none_or(|error| error.partial_run().is_some());
        let is_stored = has_log && !ran.load(Ordering::Relaxed);
        (result, is_stored)
    }

    fn concerns_all(&self, error: &Error) -> bool {
        match error.code {
            // The row's own budget concerns that row alone.
            ErrorCode::BudgetExceeded => self.meter.check().is_err(),
            // A person may have cancelled only this row.
            ErrorCode::Cancelled => self.is_stopping(),
            _ => may_concern_all(error),
        }
    }

    fn is_stopping(&self) -> bool {
        let agents_token = self.batch.agent.0.token.as_ref();
        self.batch.is_store_shutting_down()
            || self.token.is_cancelled()
            || agents_token.is_some_and(CancellationToken::is_cancelled)
    }
}

fn unknown_outcomes(result: &Result<AgentRun>) -> Vec<ToolResult> {
    let transcript = match result {
        Ok(run) => return run.unknown_outcomes().into_iter().cloned().collect(),
        // A call that waits for a person has not been told to the model.
        Err(error) => error.partial_run().filter(|_| error.code != ErrorCode::Waiting).map(|run| &run.transcript),
    };
    let results = transcript.into_iter().flat_map(|it| since_last_answer(it)).flat_map(Message::tool_results);
    results.filter(|result| result.status == ResultStatus::Unknown).cloned().collect()
}

/// The response could not be read, as against a reply that was read and is of no use. A single call leaves that to its
/// caller, but among many rows a few always meet it.
fn is_garbled(error: &Error) -> bool {
    error.code == ErrorCode::InvalidResponse && error.context.finish_reason.is_none() && error.context.tool.is_none()
}

/// Whether the failure is the provider's and says nothing about the row, so that another try may succeed.
fn may_pass(error: &Error) -> bool {
    error.retryable || is_garbled(error)
}

fn may_concern_all(error: &Error) -> bool {
    use ErrorCode::*;
    matches!(error.code, AuthFailed | QuotaExceeded | BudgetExceeded | Configuration | Storage | Cancelled)
}
