use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::model::{Origin, Usage, seconds};
use crate::policy::BreakerState;

/// Something that backstay did to keep a call alive, or the call's end.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallEvent {
    /// An attempt failed, and another follows after a wait.
    #[non_exhaustive]
    Retry {
        /// Who failed and is asked again.
        origin: Origin,
        /// The number of the coming attempt, the first being 1.
        attempt: u32,
        /// The wait before it.
        #[serde(rename = "wait_secs", with = "seconds")]
        wait: Duration,
        /// Why the last one failed.
        error: Error,
    },
    /// The call moves on to a fallback.
    #[non_exhaustive]
    Failover {
        /// Who failed, or was skipped.
        from: Origin,
        /// Who is asked next.
        to: Origin,
        /// The failure.
        error: Error,
    },
    /// The call is held back before an attempt.
    #[non_exhaustive]
    Wait {
        /// Who is to be asked.
        origin: Origin,
        /// What holds it.
        reason: Holdup,
        /// For how long, where that is known.
        #[serde(rename = "wait_secs", with = "optional_seconds")]
        wait: Option<Duration>,
    },
    /// This call changed a circuit breaker.
    #[non_exhaustive]
    Breaker {
        /// Whose breaker.
        origin: Origin,
        /// Its new state.
        state: BreakerState,
    },
    /// The call is over. A call that passed the local checks sends this exactly once, also when it is dropped.
    #[non_exhaustive]
    Finished {
        /// What kind of call it was.
        operation: Operation,
        /// Who answered, or was asked last.
        origin: Origin,
        /// What it spent, lost attempts included.
        usage: Usage,
        /// How long it took, waits included.
        #[serde(rename = "duration_secs", with = "seconds")]
        duration: Duration,
        /// How many requests it sent.
        attempts: u32,
        /// Why it failed, if it did.
        error: Option<Error>,
    },
}

/// What holds a call back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Holdup {
    /// The provider told another caller of this model and key to wait.
    Paused,
    /// The client's own limits on requests, tokens or concurrency.
    Queued,
}

/// A kind of call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// A reply, whole or streamed.
    Chat,
    /// Embeddings.
    Embeddings,
}

impl Operation {
    /// Its `gen_ai.operation.name` in OpenTelemetry.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Embeddings => "embeddings",
        }
    }
}

mod optional_seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub(super) fn serialize<S: Serializer>(value: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        value.map(|value| value.as_secs_f64()).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        Option::deserialize(deserializer)?.map(Duration::try_from_secs_f64).transpose().map_err(de::Error::custom)
    }
}
