//! LLM calls and tool-using agents for production.

pub mod call;
pub mod error;
pub mod model;
pub mod policy;

pub use call::{ChatRequest, ChatResponse, Provider, StreamEvent};
pub use error::{Error, ErrorCode, Result, is_retryable};
pub use model::{Bound, FinishReason, Message, Usage};
pub use policy::Config;
pub use tokio_util::sync::CancellationToken;
