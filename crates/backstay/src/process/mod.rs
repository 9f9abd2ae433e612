//! Child processes that see few variables and never outlive their use.
//!
//! A [`Command`] names a program for a [tool](crate::Tool::execute_command) or an MCP server, or [runs](Command::run)
//! it directly.

mod command;
mod group;
mod guard;
mod run;
mod shortage;
mod start;
mod stderr;

pub use command::Command;
#[cfg(feature = "mcp")]
pub(crate) use group::ProcessGroup;
#[cfg(feature = "mcp")]
pub(crate) use guard::GuardEntry;
pub use guard::disable_child_guard;
pub(crate) use run::Stdout;
#[cfg(feature = "mcp")]
pub(crate) use shortage::{ShortageBackoff, is_shortage};
#[cfg(feature = "mcp")]
pub(crate) use start::Pipes;
#[cfg(feature = "mcp")]
pub(crate) use stderr::{PIPE_GRACE, StderrTail};
