//! Agents: a bounded loop of model calls and tool calls.
//!
//! [`Client::agent`](crate::Client::agent) starts an [`AgentBuilder`]. [`Agent::prompt`], [`Agent::run`] and
//! [`Agent::stream`] are short forms of [`Agent::start`], whose [`Run`] takes what belongs to one run alone.

pub(crate) mod answer;
mod as_tool;
mod builder;
mod definition;
mod driver;
pub(crate) mod execute;
mod hooks;
pub(crate) mod journal;
mod launch;
mod open;
mod private;
mod run;
mod secrets;
mod shortcuts;
mod steering;
mod stream;
mod variant;

pub use builder::AgentBuilder;
pub use definition::{Agent, ContextOverflow, ToolErrorPolicy};
pub use run::{Resumable, Run};
pub use steering::{Progress, Step};
pub use stream::AgentStream;

pub use crate::run::{AgentEvent, AgentRun, Decision, Input, Outcome, PendingCall, SuspendedRun, WaitReason};
