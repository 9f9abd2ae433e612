//! Any async closure as a job.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use serde::Serialize;
use serde_json::Value;

use super::builder::{JobBuilder, job_starters};
use super::handle::ScheduledJob;
use super::scheduler::Scheduler;
use super::task::{Attempt, Fire, Interrupted, Takeover, Task};
use crate::error::{BoxError, Error, ErrorCode, Result, adopt, is_unknown_outcome, panic_text};
use crate::job::{AttemptReport, Progress, Schedule, Trigger};
use crate::model::{Bound, BoundSource, EffectiveBound};
use crate::policy::Config;
use crate::run::nesting;

/// What a [`JobBuilder`] for a closure holds besides the schedule.
#[derive(Debug)]
pub struct ForClosure {
    scheduler: Scheduler,
    idempotent: bool,
    total: Option<Duration>,
}

impl Scheduler {
    job_starters!(ForClosure, |scheduler| ForClosure { scheduler, idempotent: false, total: None });
}

impl JobBuilder<ForClosure> {
    /// Says that the closure is safe to run twice for one fire. Only then does it run again after an unknown outcome:
    /// a lost process, its deadline, a panic, or an error that [says so](crate::error::is_unknown_outcome).
    pub fn idempotent(mut self) -> Self {
        self.target.idempotent = true;
        self
    }

    /// Bounds each attempt. The default is `BACKSTAY_TOTAL_EXECUTION_TIMEOUT`, or two hours.
    pub fn total_execution_timeout(mut self, timeout: Duration) -> Self {
        self.target.total = Some(timeout);
        self
    }

    /// Starts the job, and resolves once it is registered. What `work` returns is the record's output.
    ///
    /// An error gets its code as in [`Retry::run`](crate::Retry::run), and a panic is `ToolExecutionFailed`.
    pub async fn invoke<F, Fut, T>(self, work: F) -> Result<ScheduledJob>
    where
        F: Fn(Fire) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Serialize,
    {
        let ForClosure { scheduler, idempotent, total } = self.target;
        let total = match total {
            Some(Duration::ZERO) => return Err(Error::configuration("a job's total_execution_timeout is above zero")),
            Some(value) => EffectiveBound { name: Bound::TotalExecution, value, source: BoundSource::Request },
            None => Config::from_env()?.timeouts().get(Bound::TotalExecution),
        };
        let work = move |fire| work(fire).map(|result| progress_of(result.map(output))).boxed();
        self.spec.register(&scheduler, None, Arc::new(Closure { work, idempotent, total })).await
    }
}

struct Closure<F> {
    work: F,
    idempotent: bool,
    total: EffectiveBound,
}

impl<F: Fn(Fire) -> BoxFuture<'static, Progress> + Send + Sync> Task for Closure<F> {
    fn attempt(&self, Attempt { fire, .. }: Attempt) -> BoxFuture<'_, Result<AttemptReport, Interrupted>> {
        let deadline = fire.deadline;
        let token = fire.token.clone();
        let has_time = !deadline.remaining().is_zero();
        Box::pin(async move {
            let mut work = std::pin::pin!(AssertUnwindSafe(async { (self.work)(fire).await }).catch_unwind());
            let progress = tokio::select! {
                biased;
                // Before the work, so that what the work returns as it gives up is not taken for its outcome.
                () = token.cancelled() => Progress::Failed(Error::cancelled()),
                ended = &mut work, if has_time => {
                    ended.unwrap_or_else(|panic| Progress::UnknownOutcome(panicked(panic_text(&panic))))
                }
                () = tokio::time::sleep_until(deadline.instant()) => {
                    token.cancel();
                    Progress::UnknownOutcome(Error::timed_out(deadline.bound(), "the job did not finish"))
                }
            };
            Ok(match progress {
                Progress::UnknownOutcome(error) if self.idempotent => Progress::Failed(error).into(),
                other => other.into(),
            })
        })
    }

    fn total(&self) -> EffectiveBound {
        self.total
    }

    fn takeover(&self) -> Takeover {
        if self.idempotent { Takeover::Repeat } else { Takeover::Fail }
    }
}

/// What the closure's result means for an attempt that is not idempotent.
fn progress_of(result: Result<Result<Option<Value>>, BoxError>) -> Progress {
    match result {
        // The work has been done even if its output cannot be kept.
        Ok(output) => output.map_or_else(Progress::UnknownOutcome, Progress::Succeeded),
        Err(error) if is_unknown_outcome(&*error) => Progress::UnknownOutcome(adopt(error)),
        Err(error) => Progress::Failed(adopt(error)),
    }
}

fn output(value: impl Serialize) -> Result<Option<Value>> {
    let unfit = |why: &str| Error::new(ErrorCode::InvalidResponse, format!("the job ran, but {why}"));
    let value = serde_json::to_value(value).map_err(|error| unfit("its output is not JSON").with_source(error))?;
    nesting::check("its output", &value).map_err(|deep| unfit(&deep.message))?;
    Ok(Some(value).filter(|value| !value.is_null()))
}

fn panicked(text: &str) -> Error {
    Error::new(ErrorCode::ToolExecutionFailed, format!("the job panicked: {text}"))
}
