//! The rules of durable runs, written once for every backend: who owns a run, what follows a crash, and what people may
//! do with a run from any process.

mod amend;
mod claim;
mod control;
mod conversation;
mod crashes;
mod durability;
mod health;
mod journal;
mod lease;
mod prune;
mod query;
mod recovery;
mod release;
mod shutdown;

pub use conversation::Conversation;
#[cfg(feature = "jobs")]
pub(crate) use {
    crashes::MOST_CRASHES,
    lease::is_run_driven,
    prune::{acknowledge_reopening, disown_run, pin_run},
    query::find_run,
};
