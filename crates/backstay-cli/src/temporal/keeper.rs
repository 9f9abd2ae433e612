use backstay::schedule::{JobInfo, RunRecord};
use backstay::store::{RunFilter, RunSummary, StoredRun};
use backstay::{Decision, Result, Store};

use crate::storage::{Presence, StoreFlags};

/// Where `runs` and `jobs` find theirs.
pub enum Keeper {
    Store(Store),
    #[cfg(feature = "temporal")]
    Fleet(Box<backstay_temporal::Fleet>),
}

/// Writes the methods that a store and a fleet both have.
macro_rules! of_either {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        pub async fn $name(&self, $($argument: $type),*) -> Result<$output> {
            match self {
                Self::Store(store) => store.$name($($argument),*).await,
                #[cfg(feature = "temporal")]
                Self::Fleet(fleet) => Box::pin(fleet.$name($($argument),*)).await,
            }
        }
    )*};
}

impl Keeper {
    pub async fn open(flags: &StoreFlags) -> Result<Self> {
        #[cfg(feature = "temporal")]
        if let Some(fleet) = flags.fleet().await? {
            return Ok(Self::Fleet(Box::new(fleet)));
        }
        flags.open_existing().await.map(Self::Store)
    }

    of_either! {
        runs(filter: RunFilter) -> Vec<RunSummary>;
        decide(run_id: &str, call_id: &str, decision: Decision, by: &str) -> ();
        cancel(run_id: &str) -> ();
        jobs() -> Vec<JobInfo>;
        job(name: &str) -> JobInfo;
        job_history(name: &str, limit: usize) -> Vec<RunRecord>;
        pause_job(name: &str) -> ();
        resume_job(name: &str) -> Option<RunRecord>;
        trigger_job(name: &str) -> RunRecord;
        remove_job(name: &str) -> ();
    }

    pub async fn run(&self, id: &str) -> Result<Option<StoredRun>> {
        match self {
            Self::Store(store) => store.run(id).await,
            #[cfg(feature = "temporal")]
            Self::Fleet(fleet) => fleet.stored_run(id).await,
        }
    }

    pub async fn run_summary(&self, id: &str) -> Result<Option<RunSummary>> {
        match self {
            Self::Store(store) => store.run_summary(id).await,
            #[cfg(feature = "temporal")]
            Self::Fleet(fleet) => Ok(fleet.stored_run(id).await?.map(|run| run.summary)),
        }
    }

    pub async fn prune_runs(&self, age: std::time::Duration) -> Result<usize> {
        match self {
            Self::Store(store) => store.prune_runs(age).await,
            #[cfg(feature = "temporal")]
            Self::Fleet(_) => Err(crate::failure::configuration("Temporal deletes runs by its namespace's retention")),
        }
    }

    /// Whether a `backstay serve` is there to do the work. Only advice depends on it.
    pub async fn is_served(&self) -> bool {
        match self {
            Self::Store(store) => Presence::is_served(store),
            #[cfg(feature = "temporal")]
            Self::Fleet(fleet) => fleet.has_workers().await.unwrap_or(true),
        }
    }
}
