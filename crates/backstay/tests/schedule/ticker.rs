//! The pure job state, under any order of ticks, commands, outcomes and resumes.

use std::collections::{BTreeMap, HashSet};

use backstay::internal::job::{FireState, JobState, Progress, Ticker};
use backstay::schedule::FireStatus::*;
use backstay::schedule::{Overlap, Schedule, Trigger};
use backstay::{Error, ErrorCode, Retry};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{at, secs};

/// Does one thing that a driver may do. `choice` picks the fire, where one is needed.
fn act(ticker: &mut Ticker<()>, action: u8, choice: usize, now: Timestamp) {
    let job = ticker.job();
    let in_progress: Vec<_> = job.open.iter().filter(|fire| fire.is_in_progress()).map(|fire| fire.number).collect();
    let closed = job.past.get(choice % job.past.len().max(1)).map(|fire| fire.record.fire_id.clone());
    let progress = match action {
        0 => return drop(ticker.trigger()),
        1 => return ticker.pause(),
        2 => return drop(ticker.resume()),
        3 => {
            ticker.reopen(&closed.unwrap_or_default());
            return;
        }
        4 => Progress::Waiting,
        5 => Progress::Succeeded(None),
        6 => Progress::Failed(Error::new(ErrorCode::Transport, "as scripted")),
        _ => {
            ticker.decide_due_slots();
            return drop(ticker.start_pending());
        }
    };
    let Some(&number) = in_progress.get(choice % in_progress.len().max(1)) else { return };
    let retry = Retry::builder().max_attempts(2).base(secs(1)).build().unwrap();
    ticker.update(number, |fire| match fire.record.retry_at {
        Some(_) => fire.end_back_off(now),
        None => fire.follow(progress.into(), &retry, now),
    });
    ticker.close(number);
}

/// What a store would have in each record's row.
fn rows(job: &JobState<()>) -> BTreeMap<u64, Value> {
    let row = |fire: &FireState<()>| (fire.number, json!([fire.record, fire.is_replaced]));
    job.open.iter().chain(&job.past).map(row).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_counters_match_the_records_and_every_change_is_reported(
        overlap in prop::sample::select(vec![Overlap::Skip, Overlap::Queue(2), Overlap::Replace, Overlap::Allow(3)]),
        steps in prop::collection::vec((0..10_u8, 0..100_usize, 0..25_u64), 40),
    ) {
        let mut schedule = Schedule::new(Trigger::Every(secs(10)));
        schedule.overlap = overlap;
        let mut now = at(0);
        let mut job = JobState::new("job".into(), schedule, now, 0);
        for (action, choice, seconds) in steps {
            now += secs(seconds);
            let before = rows(&job);
            let mut ticker = Ticker::new(job, now);
            act(&mut ticker, action, choice, now);
            let changes;
            (job, changes) = ticker.finish();
            let after = rows(&job);
            for number in before.keys().chain(after.keys()) {
                prop_assert!(before.get(number) == after.get(number) || changes.touched.contains(number));
            }
        }

        let records: Vec<_> = job.open.iter().chain(&job.past).map(|fire| &fire.record).collect();
        let count = |status| records.iter().filter(|record| record.status == status).count() as u64;
        let skipped: u64 = records.iter().filter_map(|record| record.skipped).map(|skipped| skipped.count).sum();
        let fired = records.iter().filter(|record| record.fired_at.is_some()).count() as u64;
        let counters = job.counters;
        prop_assert_eq!(
            [counters.fired, counters.succeeded, counters.failed, counters.cancelled, counters.skipped],
            [fired, count(Succeeded), count(Failed), count(Cancelled), skipped]
        );
        prop_assert_eq!(job.history_len, job.past.len() as u64);
        prop_assert_eq!(records.iter().map(|record| &record.fire_id).collect::<HashSet<_>>().len(), records.len());
        // Each slot that the cursor has passed, and each trigger, is in exactly one record.
        let next_slot = job.schedule.next_due(&job.cursor).unwrap();
        let slots = next_slot.duration_since(at(10)).as_secs().unsigned_abs() / 10;
        let not_skipped = records.iter().filter(|record| record.skipped.is_none()).count() as u64;
        prop_assert_eq!(not_skipped + skipped, slots + job.triggers);
    }
}
