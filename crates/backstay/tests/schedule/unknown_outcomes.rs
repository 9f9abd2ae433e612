//! A closure that may have acted runs again only if it is idempotent, and one that keeps losing its process not at all.

use std::io;

use backstay::error::BoxError;
use backstay::schedule::FireStatus::*;
use backstay::schedule::{RunRecord, ScheduledJob};
use backstay::{ErrorCode, Retry, ToolError};

use crate::support::{Process, Rig, Seen, at, outline, pass, records, secs};

/// How many seconds an attempt takes, and its error.
type Script = fn() -> (u64, Option<BoxError>);

/// The record of a closure that a policy would retry whatever its error.
async fn retried(idempotent: bool, script: Script) -> RunRecord {
    let rig = Rig::new();
    let retry = Retry::builder().max_attempts(3).retry_if(|_| true).build().unwrap();
    let job = rig.scheduler.at(at(1)).retry(retry).total_execution_timeout(secs(10));
    let job = if idempotent { job.idempotent() } else { job };
    let job = job.invoke(rig.scripted(move |_| script())).await.unwrap();
    job.wait().await;
    let record = records(&job).await.remove(0);
    assert_eq!((record.status, rig.starts.all().len()), (Failed, record.attempt as usize));
    record
}

fn timed_out() -> io::Error {
    io::ErrorKind::TimedOut.into()
}

fn refused() -> io::Error {
    io::ErrorKind::ConnectionRefused.into()
}

#[tokio::test(start_paused = true)]
async fn a_closure_that_may_have_acted_is_retried_only_if_it_is_idempotent() {
    let scripts: [Script; 8] = [
        || (1000, None),
        || panic!("halfway"),
        || (0, Some(timed_out().into())),
        || (0, Some(anyhow::Error::from(timed_out()).context("charging the card").into())),
        || (0, Some(eyre::Report::from(timed_out()).wrap_err("charging the card").into())),
        || (0, Some("the bank answered 502 Bad Gateway".into())),
        || (0, Some(format!("cannot charge: {}", timed_out()).into())),
        || (0, Some(ToolError::unknown_outcome("no receipt").into())),
    ];
    for script in scripts {
        let record = retried(false, script).await;
        assert_eq!((record.attempt, record.error.as_ref().unwrap().context.acted), (1, true), "{record:?}");
        assert_eq!(retried(true, script).await.attempt, 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_with_no_effect_is_retried() {
    let scripts: [Script; 5] = [
        || (0, Some(refused().into())),
        || (0, Some(anyhow::Error::from(refused()).context("charging the card").into())),
        || (0, Some(eyre::Report::from(refused()).wrap_err("charging the card").into())),
        || (0, Some("the card was declined".into())),
        || (0, Some(ToolError::failed("timed out before anything was sent").into())),
    ];
    for script in scripts {
        let record = retried(false, script).await;
        assert_eq!((record.attempt, record.error.as_ref().unwrap().context.acted), (3, false), "{record:?}");
    }
}

async fn once(rig: &Rig, name: &str, taking: u64, alerts: &Seen<RunRecord>) -> ScheduledJob {
    let job = rig.scheduler.at(at(1)).name(name).idempotent().on_error(alerts.callback());
    job.invoke(rig.taking(taking)).await.unwrap()
}

#[test]
fn a_fire_that_loses_its_process_five_times_is_set_aside_and_its_neighbour_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let alerts = Seen::new();
    let mut crashes = 0;
    for start in (0..).step_by(100) {
        let process = Process::start(folder.path(), start);
        let is_over = process.run(async |rig| {
            // The process dies as soon as this closure runs, with the neighbour's fire at work or waiting.
            let (crashed, mut crash) = tokio::sync::mpsc::unbounded_channel();
            let poison = rig.scheduler.at(at(1)).name("poison").idempotent().on_error(alerts.callback());
            let poison = poison.invoke(move |_| {
                let crashed = crashed.clone();
                async move {
                    pass(2).await;
                    crashed.send(()).unwrap();
                    std::future::pending::<Result<(), BoxError>>().await
                }
            });
            let poison = poison.await.unwrap();
            let neighbour = once(rig, "neighbour", 30, &alerts).await;
            tokio::select! {
                _ = crash.recv() => return false,
                _ = async { tokio::join!(poison.wait(), neighbour.wait()) } => {}
            }
            assert_eq!(outline(&neighbour).await, [(1, Succeeded, 1)]);
            true
        });
        if is_over {
            break;
        }
        process.kill();
        crashes += 1;
        assert!(crashes <= 5);
    }
    let [alert] = &alerts.all()[..] else { panic!("{:?}", alerts.all()) };
    assert_eq!((alert.job.as_str(), crashes), ("poison", 5));
    assert!(alert.error.as_ref().unwrap().message.contains("lost its process 5 times"), "{alert:?}");
}

#[test]
fn deploys_are_not_crashes() {
    let folder = tempfile::tempdir().unwrap();
    for start in (0..8).map(|deploy| 10 * deploy) {
        Process::start(folder.path(), start).run(async |rig| {
            let job = once(rig, "long", 1000, &Seen::new()).await;
            pass(2).await;
            rig.scheduler.shutdown(secs(1)).await;
            assert_eq!((outline(&job).await, rig.starts.all().len()), (vec![(1, Running, 1)], 1));
        });
    }
}

#[test]
fn an_on_error_that_loses_its_process_five_times_is_not_called_again() {
    let folder = tempfile::tempdir().unwrap();
    for start in 0..6 {
        let process = Process::start(folder.path(), 100 * start);
        let (entered, mut in_callback) = tokio::sync::mpsc::unbounded_channel();
        let was_called = process.run(async |rig| {
            let job = rig.scheduler.at(at(1)).name("sync").on_error(move |_| {
                entered.send(()).unwrap();
                loop {
                    std::thread::park();
                }
            });
            let job = job.invoke(rig.failing(ErrorCode::AuthFailed)).await.unwrap();
            tokio::select! {
                _ = in_callback.recv() => true,
                () = job.wait() => false,
            }
        });
        process.kill();
        assert_eq!(was_called, start < 5);
    }
}
