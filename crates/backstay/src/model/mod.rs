//! Plain data: messages, usage, tool descriptions, secrets and the names of bounds.

mod bound;
mod digest;
mod message;
mod part;
mod secret;
mod tool_spec;
mod usage;

pub(crate) use bound::seconds;
pub use bound::{Bound, BoundSource, EffectiveBound};
#[doc(hidden)]
pub use digest::Digest;
pub use message::{FinishReason, Message, Origin, Role};
pub use part::{Content, File, FileSource, JsonObject, Part, ResultStatus, ToolCall, ToolResult};
pub(crate) use secret::{REDACTED, base64_joints, spellings};
pub use secret::{Redactor, Secret};
pub use tool_spec::ToolSpec;
pub use usage::Usage;
