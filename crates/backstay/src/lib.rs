//! LLM calls and tool-using agents for production.

pub mod agent;
#[cfg(feature = "batch")]
pub mod batch;
pub mod call;
pub mod client;
pub mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(doctest, feature = "batch", feature = "mcp", feature = "testing", feature = "web"))]
mod manual;
pub mod model;
pub mod policy;
pub mod providers;
#[cfg(feature = "schedule")]
pub mod schedule;
#[cfg(feature = "store")]
pub mod store;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod tool;
mod transport;
#[cfg(feature = "web")]
pub mod web;
mod wire;

pub use agent::{Agent, AgentEvent, AgentRun, Decision, Outcome, ToolErrorPolicy};
pub use call::{CallEvent, ChatRequest, ChatResponse, Provider, StreamEvent};
pub use client::{ChatStream, Client};
pub use error::{Error, ErrorCode, Result, is_retryable};
pub use model::{Bound, FinishReason, Message, Usage};
pub use policy::{Backoff, Budget, Config, Retry};
#[cfg(feature = "store")]
pub use store::Store;
pub use tokio_util::sync::CancellationToken;
pub use tool::{Tool, ToolContext, ToolError, tool};
