//! LLM calls and tool-using agents for production. Every wait has a bound, a cut answer is never passed off as a whole
//! one, and a side effect of unknown outcome runs again only if its tool is idempotent or a person says so.
//!
//! ```no_run
//! use backstay::providers::openai;
//! use backstay::tool;
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Order {
//!     id: u64,
//! }
//!
//! # async fn demo() -> backstay::Result<()> {
//! let find_order = tool("find_order")
//!     .description("Look an order up")
//!     .idempotent()
//!     .execute(|order: Order| async move { format!("Order {} left Rotterdam today.", order.id) });
//! let agent = openai::Client::from_env()?.agent("gpt-6-luna").tool(find_order).build()?;
//! println!("{}", agent.prompt("Where is order 7?").await?);
//! # Ok(()) }
//! ```
//!
//! | To | Start at | Feature |
//! |---|---|---|
//! | connect to a provider | [`providers`] | |
//! | make one call: whole, streamed, typed or embeddings | [`Client`], [`ChatRequest`] | |
//! | run a model with tools | [`Agent`], [`tool()`] | |
//! | handle a failure | [`Error`], [`ErrorCode`] | |
//! | take tools from an MCP server | `tool::mcp` | `mcp` |
//! | have runs survive a crash or a deploy | `Store` | `store` |
//! | run an agent on a schedule | `schedule` | `schedule` |
//! | list, decide and cancel runs, on a store or on Temporal | `admin` | `schedule` |
//! | run an agent over many inputs | `batch` | `batch` |
//! | serve run events and chat from an axum app | `web` | `web` |
//! | test with no key and no network | `testing` | `testing` |

#[cfg(feature = "jobs")]
pub mod admin;
pub mod agent;
#[cfg(feature = "batch")]
pub mod batch;
pub mod call;
pub mod client;
#[cfg(feature = "durable")]
mod durable;
pub mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
#[doc(hidden)]
pub mod internal;
#[cfg(feature = "jobs")]
mod job;
#[cfg(all(doctest, feature = "batch", feature = "mcp", feature = "testing", feature = "web"))]
mod manual;
pub mod model;
pub mod policy;
pub mod process;
pub mod providers;
mod run;
#[cfg(feature = "jobs")]
pub mod schedule;
mod secret;
#[cfg(feature = "durable")]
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
pub use error::{Error, ErrorCode, Result, is_retryable, is_unknown_outcome};
pub use model::{Bound, FinishReason, Message, Usage};
pub use policy::{Backoff, Budget, Config, Retry};
#[cfg(feature = "durable")]
pub use store::Store;
pub use tokio_util::sync::CancellationToken;
pub use tool::{OnUnknownOutcome, Tool, ToolContext, ToolError, tool};
// Their types are in the API, so users need these very versions.
pub use {jiff, reqwest};
