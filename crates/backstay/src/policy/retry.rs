use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use crate::error::{BoxError, Error, ErrorCode, Result, adopt, is_unknown_outcome};
use crate::model::seconds;

/// How the wait grows from one attempt to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Backoff {
    /// `base` before every attempt.
    #[default]
    Constant,
    /// `base × (n − 1)` before attempt n.
    Linear,
    /// `base × factor^(n − 2)` before attempt n.
    Exponential,
}

/// When and how often a job's fire, or any async code, is tried again. The default makes one attempt.
///
/// It serialises, unless it holds a predicate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "RetryBuilder")]
pub struct Retry(RetryBuilder);

/// Builds a [`Retry`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct RetryBuilder {
    max_attempts: u32,
    backoff: Backoff,
    #[serde(rename = "base_secs", with = "seconds")]
    base: Duration,
    factor: f64,
    #[serde(rename = "max_delay_secs", with = "seconds")]
    max_delay: Duration,
    retry_on: Option<Vec<ErrorCode>>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    predicate: Option<Predicate>,
}

#[derive(Clone)]
struct Predicate(Arc<dyn Fn(&Error) -> bool + Send + Sync>);

impl Retry {
    /// Starts from the defaults.
    pub fn builder() -> RetryBuilder {
        RetryBuilder::default()
    }

    /// The most attempts, the first included.
    pub fn max_attempts(&self) -> u32 {
        self.0.max_attempts
    }

    /// The back-off before attempt `attempt`, counted from 1, capped at `max_delay`.
    pub fn delay_before(&self, attempt: u32) -> Duration {
        let RetryBuilder { backoff, base, factor, max_delay, .. } = self.0;
        let Some(earlier_retries) = attempt.checked_sub(2).filter(|_| !base.is_zero()) else { return Duration::ZERO };
        let uncapped = match backoff {
            Backoff::Constant => base,
            Backoff::Linear => base.saturating_mul(earlier_retries + 1),
            Backoff::Exponential => {
                Duration::try_from_secs_f64(base.as_secs_f64() * factor.powf(earlier_retries.into()))
                    .unwrap_or(max_delay)
            }
        };
        uncapped.min(max_delay)
    }

    /// The wait after attempt `attempt` failed with `error`, or `None` if that was the last. The wait is never shorter
    /// than the provider's hint.
    pub fn delay_after(&self, attempt: u32, error: &Error) -> Option<Duration> {
        (attempt < self.0.max_attempts && self.covers(error))
            .then(|| self.delay_before(attempt + 1).max(error.retry_after().unwrap_or_default()))
    }

    fn covers(&self, error: &Error) -> bool {
        match (&self.0.predicate, &self.0.retry_on) {
            (Some(predicate), _) => predicate.0(error),
            (None, _) if error.context.acted => false,
            (None, Some(codes)) => codes.contains(&error.code),
            (None, None) => error.retryable,
        }
    }

    /// Runs `operation` until it succeeds or the policy gives up, and returns the last error.
    ///
    /// A run whose tools may have [acted](crate::error::ErrorContext::acted) is not started again, unless a predicate
    /// says so.
    ///
    /// An error from outside backstay becomes the `source()` of an [`Error`]. Its code is that of a backstay error in
    /// its chain. With none, it is `Timeout`, `Transport`, `RateLimited` or `ProviderServerError` if the error is
    /// [retryable](crate::is_retryable), and else `ToolExecutionFailed`.
    ///
    /// A time-out is retryable, so `operation` must be safe to repeat, as a request with an idempotency key is.
    pub async fn run<T, E, Fut>(&self, mut operation: impl FnMut() -> Fut) -> Result<T>
    where
        Fut: Future<Output = Result<T, E>>,
        E: Into<BoxError>,
    {
        let mut attempt = 1;
        let mut had_unknown_outcome = false;
        loop {
            let mut error = match operation().await {
                Ok(value) => return Ok(value),
                Err(error) => adopt(error.into()),
            };
            let is_unknown = is_unknown_outcome(&error);
            let Some(delay) = self.delay_after(attempt, &error) else {
                // A refused connection must not hide that an earlier attempt may have had its effect.
                error.context.acted |= had_unknown_outcome && !is_unknown;
                return Err(error);
            };
            had_unknown_outcome |= is_unknown;
            tokio::time::sleep(delay).await;
            attempt += 1;
        }
    }
}

impl RetryBuilder {
    /// The most attempts, the first included. The default is 1.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    /// How the wait grows. The default is `Constant`.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// The wait before the second attempt. The default is 5 s.
    pub fn base(mut self, base: Duration) -> Self {
        self.base = base;
        self
    }

    /// What `Exponential` multiplies each wait by. The default is 2.
    pub fn factor(mut self, factor: f64) -> Self {
        self.factor = factor;
        self
    }

    /// The longest back-off. A provider's hint may be longer. The default is 10 minutes.
    pub fn max_delay(mut self, max_delay: Duration) -> Self {
        self.max_delay = max_delay;
        self
    }

    /// Retries only these codes. The default is every retryable error.
    pub fn retry_on(mut self, codes: impl IntoIterator<Item = ErrorCode>) -> Self {
        self.retry_on = Some(codes.into_iter().collect());
        self.predicate = None;
        self
    }

    /// Retries the errors that `predicate` accepts, in place of a list of codes.
    pub fn retry_if(mut self, predicate: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.retry_on = None;
        self.predicate = Some(Predicate(Arc::new(predicate)));
        self
    }

    /// Checks the policy. One that could not work is a `Configuration` error.
    pub fn build(self) -> Result<Retry> {
        let hopeless = |code: &&ErrorCode| matches!(code, ErrorCode::Configuration | ErrorCode::InvalidRequest);
        let fault = if self.max_attempts == 0 {
            "max_attempts counts the first attempt, so it is at least 1".to_owned()
        } else if !(self.factor.is_finite() && self.factor > 0.0) {
            format!("factor must be positive and finite, not {}", self.factor)
        } else if let Some(code) = self.retry_on.iter().flatten().find(hopeless) {
            format!("retry_on cannot hold {code}, as the same attempt would fail in the same way")
        } else {
            return Ok(Retry(self));
        };
        Err(Error::configuration(format!("retry: {fault}")))
    }
}

impl Default for RetryBuilder {
    fn default() -> Self {
        Self {
            max_attempts: 1,
            backoff: Backoff::Constant,
            base: Duration::from_secs(5),
            factor: 2.0,
            max_delay: Duration::from_secs(600),
            retry_on: None,
            predicate: None,
        }
    }
}

impl TryFrom<RetryBuilder> for Retry {
    type Error = Error;

    fn try_from(builder: RetryBuilder) -> Result<Self> {
        builder.build()
    }
}

impl fmt::Debug for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Predicate")
    }
}

/// Leaving the predicate out would give a policy that retries other errors.
impl Serialize for Predicate {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("a Retry with a predicate cannot be serialised; give it a list of codes"))
    }
}
