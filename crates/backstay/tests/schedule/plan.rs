//! The pure schedule, driven as a workflow would drive it.

use std::time::Duration;

use backstay::schedule::{Cron, Cursor, Jitter, Misfire, Overlap, Schedule, SlotDecision, Trigger};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{at, offset, secs};

fn cron(expression: &str) -> Trigger {
    Trigger::Cron(Cron::new(expression, "UTC").unwrap())
}

#[test]
fn ten_years_of_missed_seconds_take_bounded_work() {
    const DECADE: i64 = 3650 * 86_400;
    for (trigger, counted) in [(cron("* * * * * *"), (10_000, true)), (Trigger::Every(secs(1)), (315_359_969, false))] {
        let schedule = Schedule::new(trigger);
        let mut cursor = schedule.start(at(0), 0);
        let decisions = schedule.advance(&mut cursor, at(DECADE), 0);
        let [SlotDecision::Skip { skipped, .. }, SlotDecision::Fire { .. }, SlotDecision::Skip { .. }] = decisions[..]
        else {
            panic!("{decisions:?}");
        };
        assert_eq!(((skipped.count, skipped.more), skipped.through), (counted, at(DECADE - 31)));
        assert_eq!(schedule.next_due(&cursor), Some(at(DECADE + 1)));
    }
}

#[test]
fn an_early_wake_fires_nothing() {
    let schedule = Schedule::new(cron("* * * * *"));
    let mut cursor = schedule.start(at(0), 0);
    assert_eq!(schedule.advance(&mut cursor, at(60) - Duration::from_nanos(1), 0), []);
    assert_eq!(schedule.advance(&mut cursor, at(60), 0).len(), 1);
    assert_eq!(schedule.advance(&mut cursor, at(60), 0), []);
}

#[test]
fn jitter_is_fixed_by_its_seed_and_never_reaches_the_next_slot() {
    let delays = |jitter, job_seed| {
        let mut schedule = Schedule::new(Trigger::Every(secs(60)));
        schedule.jitter = Some(jitter);
        let due: Vec<_> = schedule.upcoming(&schedule.start(at(0), job_seed)).take(300).collect();
        due.into_iter().zip(1..).map(|(due, slot)| offset(due) - slot * 60).collect::<Vec<_>>()
    };
    let range = |delays: Vec<i64>| (*delays.iter().min().unwrap(), *delays.iter().max().unwrap());
    let jitter = Jitter::new(secs(5), secs(15));
    assert_eq!(range(delays(jitter, 1)), (5, 14));
    assert_ne!(delays(jitter, 1), delays(jitter, 2));
    assert_eq!(delays(jitter.seed(9), 1), delays(jitter.seed(9), 2));
    assert_eq!(range(delays(Jitter::new(secs(50), secs(600)), 1)), (50, 59));
}

#[test]
fn a_new_definition_never_repeats_a_slot_after_the_clock_steps_back() {
    let (old, new) = (Schedule::new(cron("0 * * * *")), Schedule::new(cron("*/30 * * * *")));
    let mut cursor = old.start(at(0), 0);
    old.advance(&mut cursor, at(3600), 0);
    assert_eq!(new.take_over(&old, &mut cursor, at(100)), None);
    assert_eq!(new.next_due(&cursor), Some(at(5400)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_slot_gets_exactly_one_verdict(
        by_cron: bool,
        jitter in prop::option::of(0..40_u64),
        misfire in prop::sample::select(&[Misfire::Coalesce, Misfire::Skip, Misfire::FireNow(1), Misfire::FireNow(4)]),
        overlap in prop::sample::select(&[Overlap::Skip, Overlap::Queue(2), Overlap::Replace, Overlap::Allow(3)]),
        wakes in prop::collection::vec((-100..300_i64, 0..4_u32), 1..20),
    ) {
        let mut schedule = Schedule::new(if by_cron { cron("*/20 * * * * *") } else { Trigger::Every(secs(20)) });
        (schedule.misfire, schedule.overlap) = (misfire, overlap);
        schedule.jitter = jitter.map(|max| Jitter::new(secs(0), secs(max)));
        let (mut cursor, mut now, mut decided) = (schedule.start(at(0), 3), 0, Vec::new());
        for (step, unfinished) in wakes {
            now += step;
            (schedule, cursor) = serde_json::from_value::<(Schedule, Cursor)>(serde_json::json!([schedule, cursor])).unwrap();
            for decision in schedule.advance(&mut cursor, at(now), unfinished) {
                match decision {
                    SlotDecision::Fire { scheduled_at, jitter_offset, .. } => {
                        prop_assert!(scheduled_at + jitter_offset <= at(now));
                        decided.push(offset(scheduled_at));
                    }
                    SlotDecision::Skip { scheduled_at, skipped } => {
                        decided.extend((offset(scheduled_at)..).step_by(20).take(skipped.count as usize));
                        prop_assert_eq!(decided.last(), Some(&offset(skipped.through)));
                    }
                    other => panic!("{other:?}"),
                }
            }
            prop_assert!(schedule.next_due(&cursor).unwrap() > at(now));
        }
        let slots: Vec<i64> = (1..offset(schedule.next_due(&cursor).unwrap()) / 20).map(|slot| slot * 20).collect();
        prop_assert_eq!(decided, slots);
    }
}
