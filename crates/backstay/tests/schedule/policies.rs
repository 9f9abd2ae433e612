use backstay::ErrorCode;
use backstay::schedule::FireStatus::{self, *};
use backstay::schedule::{Misfire, Overlap, SkipReason};

use crate::support::{Rig, Seen, outline, pass, records, secs};

/// A job of 10 s that is due every 100 s sleeps through the slots up to `wake`.
async fn after_a_suspend(policy: Misfire, wake: i64) -> (Vec<(i64, i64)>, Vec<(i64, FireStatus, u64)>, SkipReason) {
    let (rig, skips) = (Rig::new(), Seen::new());
    let job = rig.scheduler.every(secs(100)).misfire(policy).on_skip(skips.callback());
    let job = job.invoke(rig.taking(10)).await.unwrap();
    pass(1).await;
    rig.step(wake - 1);
    pass(45).await;
    let [skip] = &skips.all()[..] else { panic!("{:?}", skips.all()) };
    (rig.starts.all(), outline(&job).await, skip.skipped.unwrap().reason)
}

#[tokio::test(start_paused = true)]
async fn coalesce_runs_once_for_all_missed_fires() {
    let outline = vec![(100, SkippedMisfire, 4), (500, Succeeded, 1)];
    assert_eq!(
        after_a_suspend(Misfire::Coalesce, 540).await,
        (vec![(500, 540)], outline.clone(), SkipReason::Coalesced)
    );
    assert_eq!(after_a_suspend(Misfire::Coalesce, 510).await, (vec![(500, 510)], outline, SkipReason::Coalesced));
}

#[tokio::test(start_paused = true)]
async fn skip_drops_missed_fires_but_not_one_within_the_grace() {
    assert_eq!(
        after_a_suspend(Misfire::Skip, 540).await,
        (vec![], vec![(100, SkippedMisfire, 5)], SkipReason::Misfire)
    );
    assert_eq!(after_a_suspend(Misfire::Skip, 525).await.1, [(100, SkippedMisfire, 4), (500, Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn fire_now_replays_the_latest_missed_fires_in_order() {
    let (starts, outline, _) = after_a_suspend(Misfire::FireNow(3), 540).await;
    assert_eq!(starts, [(300, 540), (400, 550), (500, 560)]);
    assert_eq!(outline[0], (100, SkippedMisfire, 2));
    assert_eq!(after_a_suspend(Misfire::FireNow(2), 510).await.0, [(300, 510), (400, 520), (500, 530)]);
}

/// A job of 25 s that is due every 10 s, after 52 s.
async fn overlapping(policy: Overlap) -> (Vec<(i64, i64)>, Vec<FireStatus>) {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(10)).overlap(policy).invoke(rig.taking(25)).await.unwrap();
    pass(52).await;
    (rig.starts.all(), outline(&job).await.into_iter().map(|(_, status, _)| status).collect())
}

#[tokio::test(start_paused = true)]
async fn overlap_skip_records_the_skipped_fires() {
    let statuses = vec![Succeeded, SkippedOverlap, Running, SkippedOverlap];
    assert_eq!(overlapping(Overlap::Skip).await, (vec![(10, 10), (40, 40)], statuses));
}

#[tokio::test(start_paused = true)]
async fn overlap_queue_is_bounded_and_keeps_its_order() {
    let statuses = vec![Succeeded, Running, Pending, Pending, SkippedOverlap];
    assert_eq!(overlapping(Overlap::Queue(2)).await, (vec![(10, 10), (20, 35)], statuses));
}

#[tokio::test(start_paused = true)]
async fn overlap_replace_cancels_the_running_fire() {
    let starts = [10, 20, 30, 40, 50].map(|slot| (slot, slot)).to_vec();
    assert_eq!(
        overlapping(Overlap::Replace).await,
        (starts, vec![Cancelled, Cancelled, Cancelled, Cancelled, Running])
    );
}

#[tokio::test(start_paused = true)]
async fn overlap_allow_runs_up_to_its_limit() {
    let starts = [10, 20, 40, 50].map(|slot| (slot, slot)).to_vec();
    let statuses = vec![Succeeded, Succeeded, SkippedOverlap, Running, Running];
    assert_eq!(overlapping(Overlap::Allow(2)).await, (starts, statuses));
}

#[tokio::test(start_paused = true)]
async fn a_hang_and_a_panic_both_free_the_slot() {
    let rig = Rig::new();
    let work = rig.scripted(|fire| match crate::support::offset(fire.scheduled_at) {
        10 => (1_000_000, None),
        30 => panic!("boom"),
        _ => (0, None),
    });
    let job = rig.scheduler.every(secs(10)).total_execution_timeout(secs(15)).invoke(work).await.unwrap();
    pass(41).await;
    assert_eq!(outline(&job).await, [(10, Failed, 1), (20, SkippedOverlap, 1), (30, Failed, 1), (40, Succeeded, 1)]);
    let errors: Vec<_> = records(&job).await.into_iter().filter_map(|record| record.error).collect();
    assert_eq!((errors[0].code, errors[1].message.as_str()), (ErrorCode::Timeout, "the job panicked: boom"));
}
