use std::sync::{Arc, RwLock};
use std::time::Duration;

use backstay::ErrorCode;
use backstay::schedule::Scheduler;

use crate::log::Log;
use crate::support::{Rig, Seen, at, secs};

#[tokio::test(start_paused = true)]
async fn callbacks_come_in_order_from_the_first_fire_and_survive_a_panic() {
    let (rig, seen) = (Rig::new(), Seen::new());
    let note = seen.callback();
    let job = rig.scheduler.every(secs(10)).start_at(at(0)).max_runs(2).on_fire(move |record| {
        note(record);
        panic!("in a callback");
    });
    let job = job.invoke(rig.taking(1)).await.unwrap();
    job.on_success(seen.callback());
    job.wait().await;
    let statuses: Vec<_> = seen.all().iter().map(|record| record.status.to_string()).collect();
    assert_eq!(statuses, ["running", "succeeded", "running", "succeeded"]);
}

#[tokio::test]
async fn callbacks_that_block_hold_up_no_fire() {
    let gate = Arc::new(RwLock::new(()));
    let (closed, alerts) = (Box::new(gate.write().unwrap()), Seen::new());
    let (on_fire, on_error, alert) = (gate.clone(), gate.clone(), alerts.callback());
    let job = Scheduler::in_memory().unwrap().every(Duration::from_millis(5)).max_runs(5);
    let job = job.on_fire(move |_| drop(on_fire.read())).on_error(move |record| {
        drop(on_error.read());
        alert(record);
    });
    let job = job.invoke(|_| async { Err::<(), _>("broken".into()) }).await.unwrap();
    while job.counters().await.unwrap().failed < 5 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert!(alerts.all().is_empty());
    drop(closed);
    job.wait().await;
    assert_eq!(alerts.all().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_failure_with_no_on_error_is_logged() {
    let (rig, log) = (Rig::new(), Log::default());
    // A subscriber for one thread can miss a call site that another test's thread reaches first.
    tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::ERROR).with_writer(log.writer()).init();
    rig.scheduler.at(at(1)).name("unwatched").invoke(rig.failing(ErrorCode::AuthFailed)).await.unwrap().wait().await;
    let log = log.take();
    assert_eq!(
        log.lines().filter(|line| line.contains("unwatched@") && line.contains("AuthFailed")).count(),
        1,
        "{log}"
    );
}

#[tokio::test]
async fn a_stores_shutdown_waits_for_on_success() {
    let (rig, successes) = (Rig::new(), Seen::new());
    let (note, (entered, mut in_callback)) = (successes.callback(), tokio::sync::mpsc::unbounded_channel());
    let job = rig.scheduler.at(rig.clock.now()).on_success(move |record| {
        entered.send(()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(200));
        note(record);
    });
    job.invoke(rig.taking(0)).await.unwrap();
    in_callback.recv().await;
    rig.store().shutdown(secs(600)).await.unwrap();
    assert_eq!(successes.all().len(), 1);
}
