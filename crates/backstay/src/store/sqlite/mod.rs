//! The SQLite backend: one file that the processes of a host share, or a database in memory.

mod backend;
mod busy;
mod fault;
mod file;
mod format;
mod import;
#[cfg(feature = "jobs")]
mod jobs;
mod liveness;
mod open;
mod readers;
mod runs;
mod session;
mod sql;
#[cfg(test)]
mod tests;
mod transaction;
mod writer;
