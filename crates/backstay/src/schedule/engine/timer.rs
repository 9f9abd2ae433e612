//! The one task that ticks a scheduler's jobs.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::job::Definition;
use super::stop::WIND_UP;
use super::worker::Worker;
use super::{Ending, Engine, Job};
use crate::error::Error;
use crate::schedule::JobEvent;
use crate::schedule::ledger::{self, Tick, Watermark};
use crate::schedule::plan::between;
use crate::store::{Lease, lock};

/// The longest sleep. It bounds how late a step of the wall clock, a suspend or another process's change is noticed.
const POLL: Duration = Duration::from_millis(500);

/// The most jobs ticked together, so that the first of many due jobs start while the rest are claimed.
const BATCH: usize = 1024;

struct Due {
    job: Arc<Job>,
    definition: Arc<Definition>,
    /// Makes a stop wait for the fires that this tick may claim.
    _ticking: TaskTrackerToken,
}

/// Runs until no job is left.
pub(super) async fn run(engine: Arc<Engine>) {
    let (mut seen, mut next_poll) = (Watermark::default(), Instant::now() + POLL);
    loop {
        if Instant::now() >= next_poll {
            seen = poll(&engine, seen).await;
            next_poll = Instant::now() + POLL;
        }
        // Taken before the look, so that a shutdown which begins after it waits for the fires that this tick claims.
        let holds_shutdown = engine.store.hold_shutdown();
        if engine.store.is_shutting_down() {
            // A fire claimed now could not run here, and would be kept from a process that can. The store bounds the rest.
            engine.jobs().into_iter().for_each(|job| drop(engine.stop(job, Ending::Release, Duration::MAX)));
        }
        let now = engine.store.clock().now();
        let Some((batch, next_wake)) = take_due(&engine, now) else { return };
        if batch.is_empty() {
            drop(holds_shutdown);
            let until_poll = next_poll.saturating_duration_since(Instant::now());
            let nap = next_wake.map_or(until_poll, |wake| between(now, wake).min(until_poll));
            drop(timeout(nap, engine.changed.notified()).await);
        } else {
            tick_all(&engine, batch).await;
            tokio::task::yield_now().await;
        }
    }
}

fn take_due(engine: &Engine, now: Timestamp) -> Option<(Vec<Due>, Option<Timestamp>)> {
    let mut agenda = lock(&engine.agenda);
    if agenda.is_empty() {
        agenda.timer = None;
        return None;
    }
    let next_due = || {
        let entry = agenda.pop_due(now)?;
        Some(Due { job: entry.job.clone(), definition: entry.definition.clone(), _ticking: entry.job.fires.token() })
    };
    Some((std::iter::from_fn(next_due).take(BATCH).collect(), agenda.next_wake()))
}

/// Wakes the jobs that something other than the clock has given work.
async fn poll(engine: &Engine, seen: Watermark) -> Watermark {
    let (roster, in_memory) = (engine.store.roster(), engine.store.path().is_none());
    let found =
        engine.store.read(move |connection| ledger::needing_attention(connection, seen, &roster, in_memory)).await;
    let (flagged, seen) = found.unwrap_or_else(|error| {
        tracing::error!(%error, "the scheduler cannot read its store");
        (Vec::new(), seen)
    });
    let mut agenda = lock(&engine.agenda);
    for id in std::mem::take(&mut agenda.again) {
        agenda.wake_by(id, Timestamp::MIN);
    }
    for (id, revision) in flagged {
        if agenda.get(id).is_some_and(|entry| Some(entry.definition.revision) != revision) {
            agenda.wake_by(id, Timestamp::MIN);
        }
    }
    seen
}

async fn tick_all(engine: &Arc<Engine>, batch: Vec<Due>) {
    let lease = match engine.store.lease().await {
        Ok(lease) => lease,
        Err(error) => return postpone(engine, batch.into_iter().map(|due| (due, error.clone())).collect()),
    };
    // All are queued before any is awaited, so that they share commits.
    let queue = |Due { job, definition, .. }: &Due| {
        let (lease, id, revision, schedule) = (lease.clone(), job.id, definition.revision, definition.schedule.clone());
        let running: Vec<i64> = lock(&job.running).keys().copied().collect();
        engine.store.write(move |tx| ledger::tick(tx, &lease, id, (revision, &schedule), &running))
    };
    let ticks: Vec<_> = batch.iter().map(queue).collect();
    let mut failed = Vec::new();
    for (due, tick) in batch.into_iter().zip(ticks) {
        match tick.await {
            Ok(Some(tick)) => apply(engine, &lease, due, tick),
            Ok(None) => drop(engine.stop(due.job, Ending::Cancel, WIND_UP)),
            Err(error) => failed.push((due, error)),
        }
    }
    postpone(engine, failed);
}

/// Their cursors have not moved, so nothing is lost: at worst the misfire policy applies.
fn postpone(engine: &Engine, failed: Vec<(Due, Error)>) {
    if let Some((_, error)) = failed.first() {
        tracing::error!(%error, jobs = failed.len(), "jobs are held up until the store can be written");
    }
    for (Due { job, .. }, error) in failed {
        lock(&engine.agenda).again.insert(job.id);
        job.store_failed(error);
    }
}

fn apply(engine: &Arc<Engine>, lease: &Lease, Due { job, definition, _ticking }: Due, tick: Tick) {
    let mut agenda = lock(&engine.agenda);
    let was_paused = agenda.entry_of(&job).map(|entry| std::mem::replace(&mut entry.paused, tick.paused));
    if let Some(due) = tick.due {
        agenda.wake_by(job.id, due);
    }
    // Nothing announces the end of a last fire that runs in another process.
    if tick.over && tick.busy && tick.started.is_empty() && lock(&job.running).is_empty() {
        agenda.again.insert(job.id);
    }
    drop(agenda);
    match (was_paused, tick.paused) {
        (Some(false), true) => job.emit(JobEvent::Paused { job: job.name.clone() }),
        (Some(true), false) => job.emit(JobEvent::Resumed { job: job.name.clone() }),
        _ => {}
    }
    for record in tick.settled {
        job.announce(record);
    }
    let started = tick.started.into_iter().map(|fire| (fire, false));
    for (fire, adopted) in tick.adopted.into_iter().map(|fire| (fire, true)).chain(started) {
        Worker::spawn(engine.clone(), job.clone(), definition.clone(), lease.clone(), fire, adopted);
    }
    for number in tick.to_cancel {
        lock(&job.running).get(&number).inspect(|token| token.cancel());
    }
    for fire_id in tick.to_discard {
        let task = definition.task.clone();
        job.fires.spawn(async move { task.discard(&fire_id).await });
    }
    if tick.over && !tick.busy && !*job.ended.borrow() {
        engine.complete(job, definition);
    }
}
