//! A kit for testing code that uses backstay, with no key and no network.

mod reply;
mod script;
mod scripted;

pub use reply::Reply;
pub use scripted::ScriptedModel;
