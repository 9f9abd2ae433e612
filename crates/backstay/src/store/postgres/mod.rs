//! The PostgreSQL backend: a schema that processes on many hosts share.
//!
//! It keeps nothing in a server's session: no prepared statement, setting, lock or `LISTEN`. So it works behind a pooler
//! in transaction mode, and a lost connection loses only its transaction. Hints reach this process alone. Other hosts
//! see a change at their next poll.

mod append;
mod backend;
mod connect;
mod connection;
mod fault;
mod format;
#[cfg(feature = "jobs")]
mod jobs;
mod pool;
mod runs;
mod session;
mod tls;
mod transaction;
mod values;
mod worker;
