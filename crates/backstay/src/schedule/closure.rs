//! Any async closure as a job.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use serde::Serialize;
use serde_json::Value;

use super::task::{Attempt, Attempted, End, Fire, Task};
use super::{JobBuilder, ScheduledJob, Scheduler};
use crate::error::{BoxError, Error, ErrorCode, Result, adopt, panic_text};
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

impl ForClosure {
    pub(super) fn new(scheduler: Scheduler) -> Self {
        Self { scheduler, idempotent: false, total: None }
    }
}

impl JobBuilder<ForClosure> {
    /// Says that the closure is safe to run twice for one fire, so it runs again if its process dies. Otherwise such a
    /// fire fails, with an unknown outcome.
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
        let work = move |fire| work(fire).map(|result| output(result.map_err(adopt)?)).boxed();
        self.spec.register(&scheduler, None, Arc::new(Closure { work, idempotent, total })).await
    }
}

struct Closure<F> {
    work: F,
    idempotent: bool,
    total: EffectiveBound,
}

impl<F> Task for Closure<F>
where
    F: Fn(Fire) -> BoxFuture<'static, Result<Option<Value>>> + Send + Sync,
{
    fn attempt(&self, Attempt { fire, .. }: Attempt) -> BoxFuture<'_, Attempted> {
        let (deadline, token) = (fire.deadline, fire.token.clone());
        let has_time = !deadline.remaining().is_zero();
        Box::pin(async move {
            let mut work = std::pin::pin!(AssertUnwindSafe(async { (self.work)(fire).await }).catch_unwind());
            let result = tokio::select! {
                biased;
                // Before the work, so that what it returns as it gives up is not taken for its outcome.
                () = token.cancelled() => Err(Error::cancelled()),
                result = &mut work, if has_time => result.unwrap_or_else(|panic| Err(panicked(panic_text(&panic)))),
                () = tokio::time::sleep_until(deadline.instant()) => {
                    token.cancel();
                    Err(Error::timed_out(deadline.bound(), "the job did not finish"))
                }
            };
            Attempted { end: End::Finished(result), usage: None }
        })
    }

    fn total(&self) -> EffectiveBound {
        self.total
    }

    fn is_resumable(&self) -> bool {
        self.idempotent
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
