//! Restarts, deaths and several processes on one file.

use std::sync::mpsc;

use backstay::schedule::FireStatus::*;
use backstay::schedule::{ScheduledJob, SkipReason};
use backstay::{ErrorCode, Retry};
use tempfile::tempdir;

use crate::support::{Process, Rig, Seen, at, outline, pass, records, secs};

async fn every_minute(rig: &Rig, idempotent: bool, taking: u64) -> ScheduledJob {
    let job = rig.scheduler.every(secs(60)).name("sync");
    if idempotent { job.idempotent() } else { job }.invoke(rig.taking(taking)).await.unwrap()
}

/// A process that is 1 s into the fire of slot 60.
fn in_a_fire(folder: &std::path::Path, idempotent: bool) -> Process {
    let process = Process::start(folder, 0);
    process.run(async |rig| {
        every_minute(rig, idempotent, 10).await;
        pass(61).await;
    });
    process
}

#[tokio::test(start_paused = true)]
async fn a_job_in_a_file_needs_a_name() {
    let folder = tempdir().unwrap();
    let rig = Rig::on_file(folder.path(), 0).await;
    assert!(rig.scheduler.every(secs(1)).invoke(rig.taking(0)).await.unwrap_err().message.contains("needs a name"));
}

#[test]
fn restarts_more_frequent_than_the_interval_do_not_put_the_fire_off() {
    let (folder, mut starts) = (tempdir().unwrap(), Vec::new());
    for start in [0, 25, 50, 75, 100] {
        starts.extend(Process::start(folder.path(), start).run(async |rig| {
            every_minute(rig, false, 0).await;
            pass(24).await;
            rig.start_times()
        }));
    }
    assert_eq!(starts, [60, 120]);
}

#[test]
fn a_changed_definition_applies_from_the_restart_and_accounts_for_what_was_missed() {
    let folder = tempdir().unwrap();
    Process::start(folder.path(), 0).run(async |rig| drop(every_minute(rig, false, 0).await));
    Process::start(folder.path(), 200).run(async |rig| {
        let job = rig.scheduler.every(secs(7)).name("sync").invoke(rig.taking(0)).await.unwrap();
        pass(8).await;
        assert_eq!(outline(&job).await, [(60, SkippedMisfire, 3), (207, Succeeded, 1)]);
        assert_eq!(records(&job).await[0].skipped.unwrap().reason, SkipReason::Redefined);
    });
}

#[test]
fn a_dead_owners_fire_runs_again_only_if_idempotent_and_never_blocks_the_job() {
    for (idempotent, status, starts) in
        [(true, Succeeded, vec![(60, 62), (120, 120)]), (false, Failed, vec![(120, 120)])]
    {
        let folder = tempdir().unwrap();
        in_a_fire(folder.path(), idempotent).kill();
        Process::start(folder.path(), 62).run(async |rig| {
            let job = every_minute(rig, idempotent, 1).await;
            pass(60).await;
            assert_eq!((outline(&job).await, rig.starts.all()), (vec![(60, status, 1), (120, Succeeded, 1)], starts));
        });
    }
}

#[test]
fn a_frozen_owner_is_watched_for_one_lease_whatever_the_wall_clock_says() {
    for start in [-5000, 61, 100] {
        let folder = tempdir().unwrap();
        let _frozen = in_a_fire(folder.path(), true);
        Process::start(folder.path(), start).run(async |rig| {
            every_minute(rig, true, 1).await;
            pass(18).await;
            assert_eq!(rig.starts.all(), [(60, start + 15)]);
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_process_that_starts_just_after_a_step_forward_leaves_a_live_owner_its_fire() {
    let folder = tempdir().unwrap();
    let old = Rig::on_file(folder.path(), 0).await;
    let job = every_minute(&old, false, 10).await;
    pass(61).await;
    old.step(40);
    every_minute(&Rig::on_file(folder.path(), 101).await, false, 10).await;
    pass(10).await;
    assert_eq!(outline(&job).await, [(60, Succeeded, 1)]);
}

#[test]
fn an_owner_that_was_frozen_past_its_lease_commits_nothing() {
    let folder = tempdir().unwrap();
    let frozen = Process::start(folder.path(), 0);
    let stale = frozen.run(async |rig| {
        let job = rig.scheduler.at(at(1)).name("sync").idempotent().invoke(|_| async {
            pass(2).await;
            Ok("stale")
        });
        let job = job.await.unwrap();
        pass(2).await;
        job
    });
    Process::start(folder.path(), 30).run(async |rig| {
        rig.scheduler.at(at(1)).name("sync").idempotent().invoke(|_| async { Ok("fresh") }).await.unwrap().wait().await;
    });
    frozen.run(async |rig| {
        rig.step(30);
        pass(20).await;
        assert_eq!(records(&stale).await.iter().map(|it| it.output_text()).collect::<Vec<_>>(), [Some("fresh")]);
        assert_eq!(stale.counters().await.unwrap().succeeded, 1);
    });
}

#[test]
fn an_owner_that_was_fenced_stops_its_attempt_at_the_next_heartbeat() {
    let (folder, tokens) = (tempdir().unwrap(), Seen::new());
    let (frozen, seen) = (Process::start(folder.path(), 0), tokens.clone());
    frozen.run(async |rig| {
        let work = rig.scripted(move |fire| {
            seen.push(fire.token.clone());
            (1000, None)
        });
        rig.scheduler.every(secs(60)).name("sync").invoke(work).await.unwrap();
        pass(61).await;
    });
    Process::start(folder.path(), 90).run(async |rig| {
        every_minute(rig, false, 0).await;
        pass(16).await;
    });
    assert!(!tokens.all()[0].is_cancelled());
    frozen.run(async |_| pass(5).await);
    assert!(tokens.all()[0].is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn two_schedulers_fire_each_slot_once_though_fires_outlast_the_lease() {
    let folder = tempdir().unwrap();
    let rigs = [Rig::on_file(folder.path(), 0).await, Rig::on_file(folder.path(), 0).await];
    let mut jobs = Vec::new();
    for rig in &rigs {
        let job = rig.scheduler.every(secs(60)).name("sync").max_runs(4).idempotent();
        jobs.push(job.invoke(rig.taking(40)).await.unwrap());
    }
    for job in &jobs {
        job.wait().await;
    }
    let mut starts = rigs.each_ref().map(Rig::start_times).concat();
    starts.sort_unstable();
    assert_eq!((starts, rigs[0].now()), (vec![60, 120, 180, 240], 280));
}

#[tokio::test(start_paused = true)]
async fn a_step_forward_does_not_make_a_live_owner_look_dead() {
    let folder = tempdir().unwrap();
    let rigs = [Rig::on_file(folder.path(), 0).await, Rig::on_file(folder.path(), 0).await];
    let job = every_minute(&rigs[0], false, 10).await;
    pass(61).await;
    every_minute(&rigs[1], false, 10).await;
    rigs.iter().for_each(|rig| rig.step(40));
    pass(10).await;
    assert_eq!(outline(&job).await, [(60, Succeeded, 1)]);
}

#[tokio::test(start_paused = true)]
async fn another_process_lists_pauses_resumes_and_triggers_through_the_store() {
    let folder = tempdir().unwrap();
    let (rig, operator) = (Rig::on_file(folder.path(), 0).await, Rig::on_file(folder.path(), 0).await);
    let (job, store) = (every_minute(&rig, false, 0).await, operator.store());
    store.pause_job("sync").await.unwrap();
    pass(70).await;
    store.trigger_job("sync").await.unwrap();
    pass(1).await;
    assert_eq!(rig.start_times(), [70]);
    assert_eq!(store.resume_job("sync").await.unwrap().unwrap().scheduled_at, at(60));
    pass(50).await;
    assert_eq!(rig.start_times(), [70, 120]);

    let [info] = &store.jobs().await.unwrap()[..] else { panic!() };
    assert_eq!(
        (info.paused, info.next_runs[0], info.schedule.trigger.to_string()),
        (false, at(180), "every 1m".into())
    );
    assert_eq!(info.recent.iter().map(|it| it.status).collect::<Vec<_>>(), [Succeeded, SkippedMisfire, Succeeded]);
    assert_eq!(store.pause_job("synk").await.unwrap_err().code, ErrorCode::InvalidRequest);

    store.remove_job("sync").await.unwrap();
    job.wait().await;
    assert_eq!(rig.start_times(), [70, 120]);
}

#[test]
fn shutdown_lets_an_attempt_finish_or_hands_it_over_at_once() {
    for (grace, in_time, restarted) in [(30, true, vec![]), (2, false, vec![(60, 70)])] {
        let folder = tempdir().unwrap();
        let old = in_a_fire(folder.path(), true);
        assert_eq!(old.run(async |rig| rig.scheduler.shutdown(secs(grace)).await), in_time);
        old.kill();
        Process::start(folder.path(), 70).run(async |rig| {
            let job = every_minute(rig, true, 1).await;
            pass(2).await;
            assert_eq!((outline(&job).await, rig.starts.all()), (vec![(60, Succeeded, 1)], restarted));
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_shuts_down_starts_no_more_fires() {
    let rig = Rig::new();
    let job = every_minute(&rig, false, 10).await;
    pass(61).await;
    rig.store().shutdown(secs(30)).await.unwrap();
    pass(100).await;
    assert_eq!((outline(&job).await, job.has_ended()), (vec![(60, Succeeded, 1)], true));
}

#[test]
fn a_back_off_goes_on_after_a_restart_even_if_the_closure_is_not_idempotent() {
    let folder = tempdir().unwrap();
    let register = async |rig: &Rig| {
        let retry = Retry::builder().max_attempts(2).base(secs(100)).build().unwrap();
        rig.scheduler.at(at(1)).name("sync").retry(retry).invoke(rig.failing(ErrorCode::RateLimited)).await.unwrap()
    };
    let first = Process::start(folder.path(), 0);
    first.run(async |rig| {
        register(rig).await;
        pass(5).await;
    });
    first.kill();
    Process::start(folder.path(), 50).run(async |rig| {
        let job = register(rig).await;
        job.wait().await;
        assert_eq!((rig.start_times(), records(&job).await[0].attempt), (vec![101], 2));
    });
}

#[test]
fn on_error_runs_again_after_a_restart_only_if_it_had_not_finished() {
    let folder = tempdir().unwrap();
    let dying = Process::start(folder.path(), 0);
    let (entered, mut in_callback) = tokio::sync::mpsc::unbounded_channel();
    let (_never, forever) = mpsc::channel::<()>();
    let forever = std::sync::Mutex::new(forever);
    dying.run(async |rig| {
        let job = rig.scheduler.at(at(1)).name("sync").on_error(move |_| {
            entered.send(()).unwrap();
            forever.lock().unwrap().recv().unwrap_err();
        });
        job.invoke(rig.failing(ErrorCode::AuthFailed)).await.unwrap();
        in_callback.recv().await;
    });
    dying.kill();
    for (start, expected) in [(100, 1), (200, 0)] {
        Process::start(folder.path(), start).run(async |rig| {
            let alerts = Seen::new();
            let job = rig.scheduler.at(at(1)).name("sync").on_error(alerts.callback());
            let job = job.invoke(rig.taking(0)).await.unwrap();
            job.wait().await;
            assert_eq!((alerts.all().len(), rig.start_times()), (expected, vec![]));
            assert_eq!(job.counters().await.unwrap().failed, 1);
        });
    }
}

#[test]
fn a_store_that_shuts_down_gives_a_closure_the_grace_and_no_more() {
    for (grace, returns_at, status) in [(30, 70, Succeeded), (2, 63, Failed)] {
        let folder = tempdir().unwrap();
        let first = in_a_fire(folder.path(), false);
        first.run(async |rig| {
            rig.store().shutdown(secs(grace)).await.unwrap();
            assert_eq!(rig.now(), returns_at);
        });
        // It lives on, and this is within its lease: a fire that it had not released would still be running.
        Process::start(folder.path(), returns_at).run(async |rig| {
            let job = every_minute(rig, false, 10).await;
            pass(1).await;
            assert_eq!(outline(&job).await, [(60, status, 1)]);
        });
    }
}

#[test]
fn a_closures_retry_is_not_started_again_after_the_next_slot() {
    let folder = tempdir().unwrap();
    let register = async |rig: &Rig| {
        let job = rig.scheduler.every(secs(100)).name("sync").idempotent().max_runs(2);
        let work = rig.scripted(|fire| match fire.attempt {
            1 => (0, Some(crate::support::failure(ErrorCode::Transport))),
            _ => (50, None),
        });
        job.retry(Retry::builder().max_attempts(2).build().unwrap()).invoke(work).await.unwrap()
    };
    let first = Process::start(folder.path(), 0);
    first.run(async |rig| {
        register(rig).await;
        pass(110).await;
    });
    first.kill();
    Process::start(folder.path(), 210).run(async |rig| {
        let job = register(rig).await;
        pass(1).await;
        assert_eq!(records(&job).await[0].error.as_ref().unwrap().code, ErrorCode::Timeout);
        assert_eq!(rig.starts.all(), [(200, 210)]);
    });
}
