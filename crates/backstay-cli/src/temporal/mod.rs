//! `--temporal`: the same commands, with runs and jobs on a Temporal server in place of the store.
//!
//! The flags are there in every build, so that one without the `temporal` feature can say what it lacks.

#[cfg(feature = "temporal")]
mod fleet;

#[cfg(feature = "temporal")]
pub use fleet::{bounded, follow};

#[derive(Clone, Debug, clap::Args)]
pub struct TemporalFlags {
    /// Use this Temporal server in place of the store; TLS, the key and the namespace come from TEMPORAL_* variables
    #[arg(long, value_name = "ADDRESS", global = true, conflicts_with_all = ["store", "busy_timeout"], help_heading = "Temporal")]
    pub temporal: Option<String>,
    /// Where messages are kept: a shared folder, or s3://BUCKET/PREFIX [default: $BACKSTAY_OBJECTS]
    #[arg(long, value_name = "LOCATION", global = true, help_heading = "Temporal")]
    pub objects: Option<String>,
    /// The task queue; all of its workers have the same manifest [default: backstay]
    #[arg(long, value_name = "NAME", global = true, help_heading = "Temporal")]
    pub task_queue: Option<String>,
}

impl TemporalFlags {
    /// Each flag that is set, with its value.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let flags = [("--temporal", &self.temporal), ("--objects", &self.objects), ("--task-queue", &self.task_queue)];
        flags.into_iter().filter_map(|(flag, value)| Some((flag, value.as_deref()?)))
    }

    /// Fails if one of these flags is set. A command calls it before it opens the store, so that none is ignored.
    pub fn refuse(&self) -> backstay::Result<()> {
        let problem = match self.given().next() {
            None => return Ok(()),
            Some(_) if !cfg!(feature = "temporal") => {
                "this backstay was built without Temporal: install it with `--features temporal`".to_owned()
            }
            Some(("--temporal", _)) => "this command works only on a store, and not with --temporal".to_owned(),
            Some((flag, _)) => format!("{flag} needs --temporal"),
        };
        Err(crate::failure::configuration(problem))
    }
}
