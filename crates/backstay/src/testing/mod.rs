//! A kit for testing code that uses backstay, with no key and no network.

#[cfg(feature = "durable")]
mod clock;
mod loopback;
mod reply;
mod script;
mod scripted;
mod tool_context;

#[cfg(feature = "durable")]
pub use clock::TestClock;
pub use loopback::{HttpRequest, Loopback};
pub use reply::Reply;
pub use scripted::ScriptedModel;
pub use tool_context::tool_context;
