use std::sync::Arc;
use std::time::Duration;

use backstay::schedule::{Overlap, Scheduler};
use backstay::{Error, ErrorCode, Store};
use tokio::sync::Notify;

use crate::app::{events, eventually, serve};
use crate::browser::{Browser, Event, answer, get};

const DAY: Duration = Duration::from_secs(86_400);

/// The number of a manual fire, and its status.
fn fire(event: &Event) -> (u32, &str) {
    let record = &event.data["record"];
    (
        record["fire_id"].as_str().unwrap().rsplit('-').next().unwrap().parse().unwrap(),
        record["status"].as_str().unwrap(),
    )
}

async fn until(browser: &mut Browser, wanted: (u32, &str)) -> Event {
    loop {
        let event = browser.next().await.unwrap();
        if fire(&event) == wanted {
            return event;
        }
    }
}

#[tokio::test]
async fn a_reconnect_gets_each_outcome_once_though_fires_end_out_of_order() {
    let (store, release) = (Store::in_memory().unwrap(), Arc::new(Notify::new()));
    let (scheduler, gate) = (Scheduler::new(store.clone()), Arc::clone(&release));
    let job = scheduler.every(DAY).name("sync").overlap(Overlap::Allow(2)).invoke(move |fire| {
        let gate = Arc::clone(&gate);
        async move {
            if !fire.id.ends_with("-1") {
                return Ok(());
            }
            gate.notified().await;
            Err(Error::new(ErrorCode::Transport, "db.internal is down").into())
        }
    });
    let (job, url) = (job.await.unwrap(), serve(events(&store)).await + "/jobs/sync/events");

    let mut browser = Browser::open(get(url.clone(), "ada")).await;
    job.trigger_now().await.unwrap();
    until(&mut browser, (1, "running")).await;
    job.trigger_now().await.unwrap();
    let last = until(&mut browser, (2, "succeeded")).await.id.unwrap();
    drop(browser);

    release.notify_one();
    job.trigger_now().await.unwrap();
    let all_ended =
        async || store.job_history("sync", 9).await.unwrap().iter().all(|it| it.status.is_finished()).then_some(());
    eventually(all_ended).await;
    let mut browser = Browser::open(get(url, "ada").header("last-event-id", last)).await;
    let (first, third) = (browser.next().await.unwrap(), browser.next().await.unwrap());
    assert_eq!((fire(&first), fire(&third).0), ((1, "failed"), 3));
    assert_eq!(first.data["record"]["error"]["code"], "Transport");
    assert!(!first.data.to_string().contains("db.internal"));

    store.remove_job("sync").await.unwrap();
    assert_eq!(browser.rest().await, []);
}

#[tokio::test]
async fn a_new_browser_gets_the_latest_records_and_may_ask_for_all() {
    let store = Store::in_memory().unwrap();
    let scheduler = Scheduler::new(store.clone());
    let job = scheduler.every(DAY).name("sync").overlap(Overlap::Queue(99)).invoke(|_| async { Ok(()) }).await.unwrap();
    for _ in 0..30 {
        job.trigger_now().await.unwrap();
    }
    eventually(async || (job.counters().await.unwrap().succeeded == 30).then_some(())).await;
    let url = serve(events(&store)).await;
    for (query, first) in [("", 11), ("?after=0", 1), ("?after=29", 30)] {
        let mut browser = Browser::open(get(format!("{url}/jobs/sync/events{query}"), "ada")).await;
        for number in first..=30 {
            assert_eq!(fire(&browser.next().await.unwrap()), (number, "succeeded"));
        }
    }
    for (path, status) in
        [("none/events", 404), ("sync/events?after=9.x", 400), ("sync/events?after=99999999999.1-99999999999", 400)]
    {
        assert_eq!(answer(get(format!("{url}/jobs/{path}"), "ada")).await.0, status, "{path}");
    }
}

#[tokio::test]
async fn a_record_of_skipped_slots_is_sent_again_as_it_grows() {
    let store = Store::in_memory().unwrap();
    let job = Scheduler::new(store.clone()).every(Duration::from_millis(50)).name("sync");
    job.invoke(|_| std::future::pending::<Result<(), _>>()).await.unwrap();
    let mut browser = Browser::open(get(serve(events(&store)).await + "/jobs/sync/events", "ada")).await;
    let mut skips = Vec::new();
    while skips.len() < 2 {
        let record = browser.next().await.unwrap().data["record"].take();
        skips.extend(record["skipped"]["count"].as_u64().map(|count| (record["fire_id"].clone(), count)));
    }
    assert!(skips[0].0 == skips[1].0 && skips[0].1 < skips[1].1, "{skips:?}");
}
