//! What backstay's other crates need and users do not. Those crates pin this one's exact version, so it may change in
//! any release.

#[cfg(feature = "jobs")]
pub mod job;
pub mod run;
pub mod secret;
#[cfg(feature = "durable")]
pub mod store;
