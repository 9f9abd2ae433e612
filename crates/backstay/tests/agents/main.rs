#![cfg(feature = "testing")]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod answers;
mod approvals;
mod approved_arguments;
mod bounds;
mod budgets;
mod cancellation;
mod dependencies;
mod field_failures;
#[path = "../common/log.rs"]
mod log;
mod nesting;
mod overflow;
mod properties;
mod repeats;
mod secrets;
mod shape;
mod steering;
mod sub_agents;
mod support;
mod tools;
mod unknown_outcomes;
