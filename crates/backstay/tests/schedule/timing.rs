use backstay::schedule::FireStatus::*;
use backstay::schedule::{Jitter, Misfire, Overlap, Scheduler};
use backstay::{ErrorCode, Store};
use futures_util::future::{join_all, try_join_all};

use crate::support::{Rig, Seen, at, offset, outline, pass, records, secs};

#[tokio::test(start_paused = true)]
async fn an_interval_does_not_drift_with_the_length_of_its_runs() {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(60)).invoke(rig.taking(7)).await.unwrap();
    pass(3601).await;
    let fired: Vec<_> = records(&job).await.into_iter().map(|record| record.fired_at.unwrap()).collect();
    assert_eq!(fired, (1..=60).map(|minute| at(minute * 60)).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_step_back_fires_no_slot_twice() {
    let rig = Rig::new();
    rig.scheduler.cron("* * * * *").invoke(rig.taking(0)).await.unwrap();
    pass(130).await;
    rig.step(-100);
    pass(220).await;
    assert_eq!(rig.starts.all(), [(60, 60), (120, 120), (180, 180), (240, 240)]);
}

#[tokio::test(start_paused = true)]
async fn a_step_forward_is_noticed_at_once_and_loses_no_slot() {
    let rig = Rig::new();
    let job = rig.scheduler.cron("0 9 * * *").tz("Europe/Paris").invoke(rig.taking(0)).await.unwrap();
    pass(10).await;
    rig.step(400 * 86_400 - 10);
    pass(1).await;
    let first = 7 * 3600;
    assert_eq!(outline(&job).await, [(first, SkippedMisfire, 399), (first + 399 * 86_400, Succeeded, 1)]);
    assert_eq!(job.next_runs(1).await.unwrap(), [at(first + 400 * 86_400)]);
}

#[tokio::test(start_paused = true)]
async fn start_end_and_max_runs_limit_a_job() {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(10)).start_at(at(25)).end_at(at(45)).invoke(rig.taking(3)).await.unwrap();
    assert_eq!(job.next_runs(9).await.unwrap(), [at(25), at(35), at(45)]);
    job.wait().await;
    assert_eq!((rig.start_times(), rig.now()), (vec![25, 35, 45], 48));

    let rig = Rig::new();
    let job = rig.scheduler.every(secs(10)).start_at(at(-95)).max_runs(2).invoke(rig.taking(15)).await.unwrap();
    job.wait().await;
    assert_eq!(outline(&job).await, [(5, Succeeded, 1), (15, SkippedOverlap, 1), (25, Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn an_instant_in_the_past_is_a_late_fire() {
    let rig = Rig::new();
    for (policy, status) in [(Misfire::Coalesce, Succeeded), (Misfire::Skip, SkippedMisfire)] {
        let job = rig.scheduler.at(at(-500)).misfire(policy).invoke(rig.taking(0)).await.unwrap();
        job.wait().await;
        assert_eq!(outline(&job).await, [(-500, status, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_jittered_fire_runs_when_next_runs_said_and_is_not_late() {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(100)).jitter(Jitter::new(secs(40), secs(90))).misfire(Misfire::Skip).max_runs(5);
    let job = job.invoke(rig.taking(0)).await.unwrap();
    let foretold = job.next_runs(5).await.unwrap();
    job.wait().await;
    let records = records(&job).await;
    assert_eq!(records.iter().map(|record| record.fired_at.unwrap()).collect::<Vec<_>>(), foretold);
    assert_eq!(records.iter().map(|record| record.scheduled_at + record.jitter_offset).collect::<Vec<_>>(), foretold);
    assert!(foretold.into_iter().all(|due| (40..=90).contains(&(offset(due) % 100))));
}

#[tokio::test(start_paused = true)]
async fn a_bad_definition_is_refused_with_its_cause() {
    let rig = Rig::new();
    let every = || rig.scheduler.every(secs(1));
    for (builder, cause) in [
        (rig.scheduler.cron("0 25 * * *"), "hour field"),
        (rig.scheduler.every(secs(0)), "interval"),
        (rig.scheduler.every(std::time::Duration::MAX), "interval"),
        (rig.scheduler.at(at(5)).end_at(at(4)), "outside"),
        (every().tz("Europe/Paris"), "tz is for cron"),
        (every().start_at(at(2)).end_at(at(1)), "end_at"),
        (every().max_runs(0), "max_runs"),
        (every().jitter(Jitter::new(secs(2), secs(1))), "jitter"),
        (every().misfire(Misfire::FireNow(0)), "FireNow"),
        (every().misfire_grace(secs(0)), "misfire_grace"),
        (every().overlap(Overlap::Allow(0)), "Allow"),
        (every().history_limit(0), "history_limit"),
        (every().name("a\nb"), "name"),
    ] {
        let error = builder.invoke(rig.taking(0)).await.unwrap_err();
        assert!(error.code == ErrorCode::Configuration && error.message.contains(cause), "{cause}: {error}");
    }
    assert!(rig.store().jobs().await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_jobs_due_in_one_second_all_fire_once() {
    let folder = tempfile::tempdir().unwrap();
    let scheduler = Scheduler::new(Store::open(folder.path().join("store.db")).await.unwrap());
    let (fired, due) = (Seen::new(), jiff::Timestamp::now() + secs(2));
    let register = |number: u32| {
        let fired = fired.clone();
        scheduler.at(due).name(number.to_string()).invoke(move |_| {
            fired.push(number);
            async { Ok(()) }
        })
    };
    let jobs = try_join_all((0..10_000).map(register)).await.unwrap();
    join_all(jobs.iter().map(|job| job.wait())).await;
    let mut fired = fired.all();
    fired.sort_unstable();
    assert!(fired.into_iter().eq(0..10_000));
    assert!(scheduler.store().jobs().await.unwrap().iter().all(|job| job.counters.succeeded == 1));
}
