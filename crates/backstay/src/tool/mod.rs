//! Tools: their definition, validation and execution.
//!
//! ```
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Sum {
//!     a: i64,
//!     b: i64,
//! }
//!
//! let add = backstay::tool("add").description("Add two numbers").idempotent().execute(|sum: Sum| async move {
//!     sum.a.saturating_add(sum.b)
//! });
//! assert_eq!(add.name(), "add");
//! ```

mod builder;
mod command;
mod context;
mod definition;
mod handler;
mod invoke;
#[cfg(feature = "mcp")]
pub mod mcp;
mod panic_hook;
mod reply;
mod signature;
mod timer_waker;
mod toolbox;
mod unknown;

pub use builder::{Tool, tool};
pub use context::ToolContext;
pub(crate) use context::{CallKey, CallSite};
pub use handler::ToolFn;
pub(crate) use invoke::Invocation;
pub use panic_hook::disable_panic_hook;
pub(crate) use reply::{Output, Reply};
pub(crate) use toolbox::{Link, LinkedTool, Toolbox};
pub use unknown::OnUnknownOutcome;
pub(crate) use unknown::UnknownRules;

pub use crate::error::ToolError;
pub use crate::process::Command;
