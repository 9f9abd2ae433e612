//! Plain data: messages, usage, tool descriptions, secrets and the names of bounds.

mod bound;
mod digest;
mod message;
mod part;
mod redaction;
mod tool_spec;
mod usage;

pub(crate) use bound::seconds;
pub use bound::{Bound, BoundSource, EffectiveBound};
#[doc(hidden)]
pub use digest::Digest;
pub use message::{FinishReason, Message, Origin, Role};
pub use part::{Content, File, FileSource, JsonObject, Part, ResultStatus, ToolCall, ToolResult};
pub use tool_spec::ToolSpec;
pub use usage::Usage;

pub use crate::secret::{Redactor, Secret};
