//! Jobs in a store. Each function here is a transaction or a part of one: it loads a job, lets a
//! [`Ticker`](crate::job::Ticker) change it, and saves it.

#[cfg(feature = "web")]
mod changes;
mod control;
mod locked;
mod owned;
mod queries;
mod resumes;
mod tick;

pub(super) use control::{Registered, cancel_pending, register, remove};
pub(super) use owned::{Saved, close_fire, release_fire, save_fire};
pub(super) use tick::{Tick, needing_attention, tick};
