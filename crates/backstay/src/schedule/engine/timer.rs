//! The one task that ticks a scheduler's jobs.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::local_job::{LocalJob, Work};
use super::shared::Engine;
use super::stop::{StopMode, WIND_UP};
use super::worker::Worker;
use crate::error::Error;
use crate::job::between;
use crate::schedule::event::JobEvent;
use crate::schedule::stored::{self, Tick};
use crate::store::jobs::Revision;
use crate::store::{Lease, Topic, lock};

/// The longest sleep. It bounds how late a step of the wall clock or a suspend is noticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

/// The most jobs ticked together, so that the first of many due jobs start while the rest are claimed.
const BATCH: usize = 1024;

/// A job that is being ticked.
struct Due {
    job: Arc<LocalJob>,
    work: Arc<Work>,
    /// Makes a stop wait for the fires that this tick may claim.
    _ticking: TaskTrackerToken,
}

/// Runs until no job is left.
pub(super) async fn run(engine: Arc<Engine>) {
    tokio::select! {
        biased;
        () = follow_store(&engine) => {}
        () = tick_due_jobs(&engine) => {}
    }
}

/// Wakes the jobs that something other than the clock has given work. It never returns.
async fn follow_store(engine: &Engine) {
    let mut hints = engine.store.subscribe(Topic::Jobs);
    let mut seen: Revision = 0;
    loop {
        hints.changed().await;
        let found = engine.store.read(move |db| stored::needing_attention(db, seen)).await;
        let attention = found.unwrap_or_else(|error| {
            tracing::error!(%error, "the scheduler cannot read its store");
            Default::default()
        });
        let mut agenda = lock(&engine.agenda);
        let mut to_wake = attention.with_work;
        to_wake.extend(agenda.postponed.drain());
        for (id, revision) in attention.revised {
            seen = seen.max(revision);
            // This scheduler's own registration is no news.
            if agenda.get(id).is_some_and(|entry| entry.work.revision != revision) {
                to_wake.push(id);
            }
        }
        drop(agenda);
        to_wake.into_iter().for_each(|id| engine.wake(id));
    }
}

async fn tick_due_jobs(engine: &Arc<Engine>) {
    loop {
        // Taken before the check below, so that a shutdown which begins later waits for the fires that this tick claims.
        let holds_shutdown = engine.store.hold_shutdown();
        if engine.store.is_shutting_down() {
            // A fire that was claimed now could not run here, and would be kept from a process that can run it. The
            // store's own grace bounds the stop.
            engine.jobs().into_iter().for_each(|job| drop(engine.stop(job, StopMode::Release, Duration::MAX)));
        }
        let now = engine.store.clock().now();
        let Some((batch, next_wake)) = take_due(engine, now) else { return };
        if batch.is_empty() {
            drop(holds_shutdown);
            let sleep = next_wake.map_or(LONGEST_SLEEP, |wake| between(now, wake).min(LONGEST_SLEEP));
            drop(timeout(sleep, engine.changed.notified()).await);
        } else {
            tick_all(engine, batch).await;
            tokio::task::yield_now().await;
        }
    }
}

/// The jobs to tick now, and when the next is due. `None` if there are no jobs, and the timer is to end.
fn take_due(engine: &Engine, now: Timestamp) -> Option<(Vec<Due>, Option<Timestamp>)> {
    let mut agenda = lock(&engine.agenda);
    if agenda.is_empty() {
        agenda.timer = None;
        return None;
    }
    let next_due = || {
        let entry = agenda.pop_due(now)?;
        Some(Due { job: entry.job.clone(), work: entry.work.clone(), _ticking: entry.job.fires.token() })
    };
    Some((std::iter::from_fn(next_due).take(BATCH).collect(), agenda.next_wake()))
}

async fn tick_all(engine: &Arc<Engine>, batch: Vec<Due>) {
    let lease = match engine.store.lease().await {
        Ok(lease) => lease,
        Err(error) => return postpone(engine, batch.into_iter().map(|due| (due, error.clone())).collect()),
    };
    // All writes are started before any is awaited, so that they share commits.
    let start_tick = |Due { job, .. }: &Due| {
        let lease = lease.clone();
        let id = job.id;
        let running_here = lock(&job.running).keys().copied().collect();
        engine.store.write(move |tx| stored::tick(tx, &lease, id, &running_here))
    };
    let ticks: Vec<_> = batch.iter().map(start_tick).collect();
    let mut failed = Vec::new();
    for (due, tick) in batch.into_iter().zip(ticks) {
        match tick.await {
            Ok(Some(tick)) => act_on(engine, &lease, due, tick),
            // The job has been removed from the store.
            Ok(None) => drop(engine.stop(due.job, StopMode::Cancel, WIND_UP)),
            Err(error) => failed.push((due, error)),
        }
    }
    postpone(engine, failed);
}

/// These jobs' cursors have not moved, so no slot is lost: at worst the misfire policy applies.
fn postpone(engine: &Engine, failed: Vec<(Due, Error)>) {
    if let Some((_, error)) = failed.first() {
        tracing::error!(%error, jobs = failed.len(), "jobs are held up until the store can be written");
    }
    for (Due { job, .. }, error) in failed {
        lock(&engine.agenda).postponed.insert(job.id);
        job.store_failed(error);
    }
}

/// Does what a committed tick calls for.
fn act_on(engine: &Arc<Engine>, lease: &Lease, Due { job, work, _ticking }: Due, tick: Tick) {
    let mut agenda = lock(&engine.agenda);
    let was_paused = agenda.entry_of(&job).map(|entry| std::mem::replace(&mut entry.paused, tick.paused));
    if let Some(next_due) = tick.next_due {
        agenda.wake_by(job.id, next_due);
    }
    // The job's last fire runs in another process. Nothing announces its end, so the job is ticked until then.
    if tick.is_over && tick.has_unfinished && tick.claimed.is_empty() && lock(&job.running).is_empty() {
        agenda.postponed.insert(job.id);
    }
    drop(agenda);
    match (was_paused, tick.paused) {
        (Some(false), true) => job.emit(JobEvent::Paused { job: job.name.clone() }),
        (Some(true), false) => job.emit(JobEvent::Resumed { job: job.name.clone() }),
        _ => {}
    }
    for record in tick.never_started {
        job.announce(record);
    }
    for (fire, origin) in tick.claimed {
        lease.active().fire_claims.confirm(job.id, fire.number);
        Worker::spawn(engine.clone(), job.clone(), work.clone(), lease.clone(), fire, origin);
    }
    drop(tick.token);
    for number in tick.fires_to_cancel {
        lock(&job.running).get(&number).inspect(|token| token.cancel());
    }
    for fire_id in tick.runs_to_cancel {
        let task = work.task.clone();
        job.fires.spawn(async move { task.cancel_run(&fire_id).await });
    }
    if tick.is_over && !tick.has_unfinished && !*job.ended.borrow() {
        engine.complete(job, work);
    }
}
