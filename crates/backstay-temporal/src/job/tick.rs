//! One tick on Temporal: it gives the library's [`Ticker`] the commands and the runs' reports. It does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use backstay::Retry;
use backstay::internal::job::{AgentJob, AttemptReport, JobState, Progress, Ticker};
use backstay::schedule::{FireStatus, RunRecord};
use backstay::store::StoredStatus;
use jiff::Timestamp;

use super::archive::{Fire, RunKeys};
use super::protocol::{Command, Order};
use crate::fault::storage;
use crate::objects::Key;
use crate::run::Report;

/// A run tells its job of every change, unless it was terminated. This is how soon that is noticed.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// A fire's run, as it was read before the tick.
pub(super) struct FireRun {
    pub(super) report: Report,
    pub(super) report_key: Option<Key>,
    /// Whether the job's next fire will still cut the attempt off. A wait for a person lifts that bound.
    pub(super) is_bounded: bool,
}

/// The new state of a job, and what is to be done about it.
pub(super) struct TickResult {
    pub(super) job: JobState<RunKeys>,
    /// For each command, the record of the fire that it queued or of the slots that it skipped.
    pub(super) replies: Vec<Option<RunRecord>>,
    pub(super) orders: Vec<Order>,
    /// The records that the job's callbacks are to hear of, with their outputs.
    pub(super) news: Vec<Fire>,
    /// When the job next needs a tick, if nothing asks for one sooner.
    pub(super) wake: Option<Timestamp>,
}

/// `runs` has the run of each fire that is in progress or is to be reopened, by the fire's id.
pub(super) fn tick(
    job: JobState<RunKeys>,
    definition: &AgentJob,
    commands: Vec<Command>,
    mut runs: HashMap<String, FireRun>,
    now: Timestamp,
) -> TickResult {
    let mut ticker = Ticker::new(job, now);
    ticker.configure(Some(definition.agent.name().to_owned()), definition.history_limit);
    for command in &commands {
        if let Command::Follow(fire_id, resume) = command {
            reopen(&mut ticker, fire_id, *resume);
        }
    }
    follow_runs(&mut ticker, &runs, &definition.retry, now);
    let replies = commands.into_iter().map(|command| obey(&mut ticker, command)).collect();
    ticker.decide_due_slots();
    let mut orders = end_back_offs(&mut ticker, now);
    let started = ticker.start_pending();

    let (job, changes) = ticker.finish();
    orders.extend(changes.replaced.into_iter().map(Order::Cancel));
    let started = started.into_iter().filter_map(|number| job.open_fire(number));
    orders.extend(started.map(|fire| Order::Launch(fire.record.fire_id.clone())));
    let mut news = changes.news;
    // With a short history the run may be deleted before the callback has read it.
    for fire in news.iter_mut().filter(|fire| fire.record.status == FireStatus::Succeeded) {
        fire.record.output = runs.remove(&fire.record.fire_id).and_then(|run| run.report.output);
    }
    TickResult { wake: next_wake(&job, now), job, replies, orders, news }
}

/// A resumed run repeats its `resume` key at each change, and only the first reopens the fire.
fn reopen(ticker: &mut Ticker<RunKeys>, fire_id: &str, resume: Key) {
    let is_known = ticker.job().loaded_fire(fire_id).is_some_and(|fire| fire.driver.resume == Some(resume));
    if !is_known && let Some(number) = ticker.reopen(fire_id) {
        ticker.update(number, |fire| fire.driver.resume = Some(resume));
    }
}

fn follow_runs(ticker: &mut Ticker<RunKeys>, runs: &HashMap<String, FireRun>, retry: &Retry, now: Timestamp) {
    let next_fire = ticker.job().next_due().filter(|&due| due > now);
    for number in open_fires(ticker, |fire| fire.is_in_progress() && fire.record.retry_at.is_none()) {
        ticker.update(number, |fire| {
            let Some(run) = runs.get(&fire.record.fire_id) else {
                return fire.finish(Err(storage("Temporal no longer has the fire's run")), now);
            };
            // A wait can begin and end between two ticks. A retry that has lost its bound shows that it did.
            let has_waited = fire.record.status == FireStatus::Waiting || (fire.record.attempt > 1 && !run.is_bounded);
            if has_waited && run.report.summary.status != StoredStatus::Waiting {
                fire.end_wait(next_fire);
            }
            fire.follow(attempt_report(&run.report), retry, now);
            if fire.record.status == FireStatus::Succeeded {
                fire.driver.report = run.report_key;
            }
        });
        ticker.close(number);
    }
}

fn attempt_report(report: &Report) -> AttemptReport {
    let progress = match (report.summary.status, &report.error) {
        (StoredStatus::Running, _) => return Progress::Running.into(),
        (StoredStatus::Waiting, _) => Progress::Waiting,
        (_, None) => Progress::Succeeded(None),
        (_, Some(error)) => Progress::Failed(error.clone()),
    };
    let unknown_outcomes = Some(report.summary.unknown_outcomes.clone());
    AttemptReport { progress, usage: Some(report.summary.usage), unknown_outcomes }
}

fn obey(ticker: &mut Ticker<RunKeys>, command: Command) -> Option<RunRecord> {
    match command {
        Command::Define(schedule) => ticker.reschedule(*schedule),
        Command::Pause => {
            ticker.pause();
            None
        }
        Command::Resume => ticker.resume(),
        Command::Trigger => Some(ticker.trigger()),
        Command::Follow(..) => None,
    }
}

/// Ends each back-off that is over or whose fire was replaced. Gives the orders for the attempts that now begin.
fn end_back_offs(ticker: &mut Ticker<RunKeys>, now: Timestamp) -> Vec<Order> {
    let is_over = |fire: &Fire| fire.record.retry_at.is_some_and(|retry_at| retry_at <= now || fire.is_replaced);
    let mut orders = Vec::new();
    for number in open_fires(ticker, is_over) {
        ticker.update(number, |fire| if fire.is_replaced { fire.end_as_replaced(now) } else { fire.end_back_off(now) });
        ticker.close(number);
        if let Some(Fire { record, retry_until, .. }) = ticker.job().open_fire(number) {
            orders.push(Order::Retry { fire_id: record.fire_id.clone(), attempt: record.attempt, until: *retry_until });
        }
    }
    orders
}

fn open_fires(ticker: &Ticker<RunKeys>, is_meant: impl Fn(&Fire) -> bool) -> Vec<u64> {
    ticker.job().open.iter().filter(|fire| is_meant(fire)).map(|fire| fire.number).collect()
}

fn next_wake(job: &JobState<RunKeys>, now: Timestamp) -> Option<Timestamp> {
    let check_on_runs = job.open.first().and_then(|_| now.checked_add(LONGEST_SILENCE).ok());
    job.open.iter().filter_map(|fire| fire.record.retry_at).chain(job.next_due()).chain(check_on_runs).min()
}
