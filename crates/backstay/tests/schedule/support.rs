use std::path::Path;
use std::time::Duration;

use backstay::error::BoxError;
use backstay::schedule::{Fire, FireStatus, RunRecord, ScheduledJob, Scheduler};
use backstay::testing::TestClock;
use backstay::{Error, ErrorCode, Store};
use futures_util::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use tokio::runtime::Runtime;

pub use crate::suite::stage::Seen;

/// Every test's clock starts at midnight on a Tuesday, and times are given in seconds from there.
pub fn at(seconds: i64) -> Timestamp {
    "2027-06-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

pub fn offset(instant: Timestamp) -> i64 {
    instant.duration_since(at(0)).as_secs()
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub async fn pass(seconds: u64) {
    tokio::time::sleep(secs(seconds)).await;
}

pub fn failure(code: ErrorCode) -> BoxError {
    Error::new(code, "as scripted").into()
}

pub trait Work: Fn(Fire) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync + 'static {}
impl<F: Fn(Fire) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync + 'static> Work for F {}

pub struct Rig {
    pub clock: TestClock,
    pub scheduler: Scheduler,
    /// The slot and the time of each attempt.
    pub starts: Seen<(i64, i64)>,
}

impl Rig {
    pub fn new() -> Self {
        let clock = TestClock::starting_at(at(0));
        let scheduler = Scheduler::new(Store::builder().clock(clock.clock()).in_memory().unwrap());
        Self { clock, scheduler, starts: Seen::new() }
    }

    pub async fn on_file(folder: &Path, start: i64) -> Self {
        let clock = TestClock::starting_at(at(start));
        let store = Store::builder().clock(clock.clock()).open(folder.join("store.db")).await.unwrap();
        Self { clock, scheduler: Scheduler::new(store), starts: Seen::new() }
    }

    pub fn store(&self) -> &Store {
        self.scheduler.store()
    }

    pub fn now(&self) -> i64 {
        offset(self.clock.now())
    }

    pub fn step(&self, seconds: i64) {
        self.clock.step(SignedDuration::from_secs(seconds));
    }

    pub fn taking(&self, seconds: u64) -> impl Work + use<> {
        self.scripted(move |_| (seconds, None))
    }

    pub fn failing(&self, code: ErrorCode) -> impl Work + use<> {
        self.scripted(move |_| (0, Some(failure(code))))
    }

    /// `script` gives how long an attempt takes, and its error.
    pub fn scripted<S>(&self, script: S) -> impl Work + use<S>
    where
        S: Fn(&Fire) -> (u64, Option<BoxError>) + Send + Sync + 'static,
    {
        let (clock, starts) = (self.clock.clone(), self.starts.clone());
        move |fire: Fire| -> BoxFuture<'static, Result<(), BoxError>> {
            starts.push((offset(fire.scheduled_at), offset(clock.now())));
            let (seconds, error) = script(&fire);
            Box::pin(async move {
                pass(seconds).await;
                error.map_or(Ok(()), Err)
            })
        }
    }

    pub fn start_times(&self) -> Vec<i64> {
        self.starts.all().into_iter().map(|(_, time)| time).collect()
    }
}

/// Oldest first.
pub async fn records(job: &ScheduledJob) -> Vec<RunRecord> {
    job.history(usize::MAX).await.unwrap().into_iter().rev().collect()
}

/// Each record's first slot, its status and how many slots it stands for.
pub async fn outline(job: &ScheduledJob) -> Vec<(i64, FireStatus, u64)> {
    let line = |it: RunRecord| (offset(it.scheduled_at), it.status, it.skipped.map_or(1, |skipped| skipped.count));
    records(job).await.into_iter().map(line).collect()
}

/// Stands for a process: it runs only inside `run`, so between two calls it is frozen.
pub struct Process {
    runtime: Runtime,
    pub rig: Rig,
}

impl Process {
    pub fn start(folder: &Path, time: i64) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        let rig = runtime.block_on(Rig::on_file(folder, time));
        Self { runtime, rig }
    }

    pub fn run<T>(&self, work: impl AsyncFnOnce(&Rig) -> T) -> T {
        self.runtime.block_on(work(&self.rig))
    }

    /// Runs no destructor, so it says no goodbye to the store. Its locks outlive it here, so their files are replaced.
    pub fn kill(self) {
        let files = self.rig.store().path().unwrap().parent().unwrap().read_dir().unwrap().map(|it| it.unwrap().path());
        for file in files.filter(|path| path.to_string_lossy().contains("-owner-")).collect::<Vec<_>>() {
            std::fs::remove_file(&file).unwrap();
            std::fs::File::create(file).unwrap();
        }
        std::mem::forget(self);
    }
}
