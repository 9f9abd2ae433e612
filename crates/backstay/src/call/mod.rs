//! One model call: its request, response and events, and the [`Provider`] that performs an attempt.

mod call_event;
mod control;
mod embed;
mod event;
mod provider;
mod request;
mod response;
mod schema;
mod settings;
mod size;

pub use call_event::{CallEvent, Holdup, Operation};
pub(crate) use control::{Control, Observer};
pub use embed::{EmbedRequest, EmbedResponse};
pub use event::StreamEvent;
pub use provider::{Attempt, Provider, ProviderEvent, ProviderStream};
pub use request::{ChatRequest, ChatRequestBuilder};
pub use response::ChatResponse;
pub(crate) use schema::Schema;
pub(crate) use settings::setting_setters;
pub use settings::{OutputSchema, PromptCache, ReasoningEffort, Settings, ToolChoice};
pub(crate) use size::message_bytes;
