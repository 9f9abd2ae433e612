use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A limit on one kind of wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Bound {
    /// The wire: one attempt's whole response; for a stream, the headers and each silence between bytes.
    #[serde(rename = "timeout")]
    Wire,
    /// In a run, each tool call, and each model call with its retries.
    #[serde(rename = "tool_execution_timeout")]
    ToolExecution,
    /// A tool's wait for the tools it depends on.
    #[serde(rename = "dependency_wait_timeout")]
    DependencyWait,
    /// A whole run or direct call.
    #[serde(rename = "total_execution_timeout")]
    TotalExecution,
    /// DNS, TCP and TLS.
    #[serde(rename = "connect_timeout")]
    Connect,
    /// A stream that sends keep-alives but no output.
    #[serde(rename = "stall_timeout")]
    Stall,
    /// A suspended run's wait for a person.
    #[serde(rename = "approval_timeout")]
    Approval,
}

impl Bound {
    /// Every bound.
    pub const ALL: &'static [Self] = &[
        Self::Wire,
        Self::ToolExecution,
        Self::DependencyWait,
        Self::TotalExecution,
        Self::Connect,
        Self::Stall,
        Self::Approval,
    ];

    /// The name of the builder method and of the manifest key.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Wire => "timeout",
            Self::ToolExecution => "tool_execution_timeout",
            Self::DependencyWait => "dependency_wait_timeout",
            Self::TotalExecution => "total_execution_timeout",
            Self::Connect => "connect_timeout",
            Self::Stall => "stall_timeout",
            Self::Approval => "approval_timeout",
        }
    }

    /// The environment variable that sets it.
    pub fn variable(self) -> String {
        format!("BACKSTAY_{}", self.name().to_ascii_uppercase())
    }

    /// Its value when nothing sets it.
    pub const fn default_value(self) -> Duration {
        Duration::from_secs(match self {
            Self::Wire => 600,
            Self::ToolExecution | Self::Stall => 900,
            Self::DependencyWait => 300,
            Self::TotalExecution => 7200,
            Self::Connect => 10,
            Self::Approval => 7 * 24 * 3600,
        })
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Where the value of a bound came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BoundSource {
    /// Nothing set it.
    Default,
    /// The bound's [variable](Bound::variable).
    Environment,
    /// A `Config` given to the client.
    Config,
    /// The client's builder.
    Client,
    /// The agent's builder.
    Agent,
    /// One request or one run.
    Request,
    /// The tool's builder.
    Tool,
    /// The next fire of the job that started the run.
    Schedule,
}

/// A bound with the value in force and its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffectiveBound {
    /// Which bound.
    pub name: Bound,
    /// How long it allows.
    #[serde(rename = "secs", with = "seconds")]
    pub value: Duration,
    /// Who set it.
    pub source: BoundSource,
}

impl fmt::Display for EffectiveBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {:?} (", self.name, self.value)?;
        match self.source {
            BoundSource::Default => f.write_str("the default"),
            BoundSource::Environment => write!(f, "set by {}", self.name.variable()),
            BoundSource::Config => f.write_str("set in the Config"),
            BoundSource::Client => f.write_str("set on the client"),
            BoundSource::Agent => f.write_str("set on the agent"),
            BoundSource::Request => f.write_str("set on the request"),
            BoundSource::Tool => f.write_str("set on the tool"),
            BoundSource::Schedule => f.write_str("the time to the job's next fire"),
        }?;
        f.write_str(")")
    }
}

/// Serialises a `Duration` as a number of seconds, which log queries can compare.
pub(crate) mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(value: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(value.as_secs_f64())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
