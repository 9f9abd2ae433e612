//! Agents: a bounded loop of model calls and tool calls.
//!
//! [`Client::agent`](crate::Client::agent) starts an [`AgentBuilder`]. [`Agent::prompt`], [`Agent::run`] and
//! [`Agent::stream`] are short forms of [`Agent::start`], whose [`Run`] takes what belongs to one run alone.

pub(crate) mod answer;
mod as_tool;
mod builder;
mod definition;
#[doc(hidden)]
pub mod driver;
mod event;
mod hooks;
mod launch;
pub(crate) mod nesting;
mod outcome;
mod private;
mod run;
mod sealed;
mod steering;
mod stream;
mod suspended;
mod variant;

pub use builder::AgentBuilder;
pub use definition::{Agent, ContextOverflow, ToolErrorPolicy};
pub use event::AgentEvent;
pub use outcome::{AgentRun, Outcome};
pub use run::{Input, Resumable, Run};
pub use steering::{Progress, Step};
pub use stream::AgentStream;
pub use suspended::{Decision, PendingCall, SuspendedRun, WaitReason};
