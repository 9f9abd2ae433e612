use backstay::schedule::FireStatus::*;
use backstay::schedule::{JobEvent, Overlap, SkipReason, Stop};
use backstay::{CancellationToken, ErrorCode, Retry};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::support::{Rig, at, failure, outline, pass, records, secs};

#[tokio::test(start_paused = true)]
async fn a_pause_skips_its_slots_on_the_record_and_allows_a_manual_fire() {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(10)).invoke(rig.taking(1)).await.unwrap();
    pass(12).await;
    job.pause().await.unwrap();
    pass(21).await;
    assert_eq!(job.trigger_now().await.unwrap().status, Pending);
    assert_eq!(job.trigger_now().await.unwrap().status, SkippedOverlap);
    pass(12).await;
    assert_eq!(job.next_runs(1).await.unwrap(), [at(50)]);
    job.resume().await.unwrap();
    pass(7).await;
    assert_eq!(rig.start_times(), [10, 33, 50]);
    let records = records(&job).await;
    assert_eq!(records[3].skipped.map(|it| (it.reason, it.count, it.through)), Some((SkipReason::Paused, 3, at(40))));
    assert!(records[1].manual && records[1].fire_id != records[2].fire_id);
}

#[tokio::test(start_paused = true)]
async fn stop_drains_or_cancels_within_its_limit() {
    for (how, in_time, ends_at, status) in [
        (Stop::Drain(secs(60)), true, 30, Succeeded),
        (Stop::Drain(secs(3)), false, 24, Cancelled),
        (Stop::Cancel(secs(60)), true, 21, Cancelled),
    ] {
        let rig = Rig::new();
        let job = rig.scheduler.every(secs(10)).overlap(Overlap::Queue(5)).invoke(rig.taking(20)).await.unwrap();
        pass(21).await;
        assert_eq!((job.stop(how).await, rig.now(), job.has_ended()), (in_time, ends_at, true));
        pass(100).await;
        assert_eq!(outline(&job).await, [(10, status, 1), (20, Cancelled, 1)]);
        assert_eq!(job.trigger_now().await.unwrap_err().code, ErrorCode::InvalidRequest);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_outlives_its_handles_but_not_its_token() {
    let (rig, token) = (Rig::new(), CancellationToken::new());
    drop(rig.scheduler.every(secs(10)).cancellation_token(token.clone()).invoke(rig.taking(0)).await.unwrap());
    let (store, starts) = (rig.store().clone(), rig.starts.clone());
    drop(rig);
    pass(25).await;
    token.cancel();
    pass(25).await;
    assert_eq!(starts.all(), [(10, 10), (20, 20)]);
    assert!(store.jobs().await.unwrap().is_empty(), "a job with no name leaves nothing behind");
}

#[tokio::test(start_paused = true)]
async fn a_scheduler_lists_and_stops_its_jobs_and_takes_more_afterwards() {
    let rig = Rig::new();
    for name in ["b", "a"] {
        rig.scheduler.every(secs(10)).name(name).invoke(rig.taking(0)).await.unwrap();
    }
    assert_eq!(rig.scheduler.jobs().iter().map(|job| job.name()).collect::<Vec<_>>(), ["a", "b"]);
    assert!(rig.scheduler.stop_all(Stop::Drain(secs(1))).await && rig.scheduler.jobs().is_empty());
    pass(15).await;
    rig.scheduler.at(at(20)).invoke(rig.taking(0)).await.unwrap().wait().await;
    assert_eq!(rig.start_times(), [20]);
}

#[tokio::test(start_paused = true)]
async fn registering_a_name_again_replaces_the_definition_while_its_fire_goes_on() {
    let (rig, old_token) = (Rig::new(), CancellationToken::new());
    let job = rig.scheduler.every(secs(10)).name("sync").cancellation_token(old_token.clone());
    let job = job.invoke(rig.taking(8)).await.unwrap();
    pass(12).await;
    rig.scheduler.every(secs(30)).name("sync").invoke(|_| async { Ok("new") }).await.unwrap();
    old_token.cancel();
    pass(40).await;
    assert_eq!(outline(&job).await, [(10, Succeeded, 1), (42, Succeeded, 1)]);
    assert_eq!(records(&job).await[1].output_text(), Some("new"));

    job.remove(Stop::Cancel(secs(1))).await.unwrap();
    assert_eq!(rig.store().job("sync").await.unwrap_err().code, ErrorCode::InvalidRequest);
}

#[tokio::test(start_paused = true)]
async fn a_named_job_whose_schedule_is_over_can_still_be_triggered() {
    let rig = Rig::new();
    let job = rig.scheduler.at(at(5)).name("once").invoke(rig.taking(0)).await.unwrap();
    job.wait().await;
    job.trigger_now().await.unwrap();
    pass(1).await;
    assert_eq!(rig.start_times(), [5, 5]);
}

#[tokio::test(start_paused = true)]
async fn history_keeps_its_limit_and_counters_outlast_it() {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(1)).max_runs(50).history_limit(3).invoke(rig.taking(0)).await.unwrap();
    job.wait().await;
    assert_eq!(outline(&job).await, [(48, Succeeded, 1), (49, Succeeded, 1), (50, Succeeded, 1)]);
    assert_eq!(job.counters().await.unwrap().succeeded, 50);
}

#[tokio::test(start_paused = true)]
async fn the_event_stream_tells_the_story_and_ends_with_the_job() {
    let rig = Rig::new();
    let work = rig.scripted(|fire| (8, (fire.attempt == 1).then(|| failure(ErrorCode::Transport))));
    let retry = Retry::builder().max_attempts(2).build().unwrap();
    let job = rig.scheduler.at(at(10)).idempotent().retry(retry).invoke(work).await.unwrap();
    let events = job.events();
    for control in [true, false] {
        if control { job.pause().await } else { job.resume().await }.unwrap();
        pass(1).await;
    }
    let kinds: Vec<Value> = events.map(|event| json!(event)["type"].clone()).collect().await;
    assert_eq!(kinds, ["paused", "resumed", "fired", "retrying", "succeeded", "ended"]);
    assert!(job.events().next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_told_what_it_missed() {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(1)).max_runs(600).invoke(rig.taking(0)).await.unwrap();
    let mut events = job.events();
    job.wait().await;
    assert!(matches!(events.next().await, Some(JobEvent::Lagged { missed: 177 })));
}

#[tokio::test(start_paused = true)]
async fn a_record_has_the_documented_fields() {
    let rig = Rig::new();
    let job = rig.scheduler.at(at(5)).name("count").invoke(|_| async { Ok(json!({"rows": 3})) }).await.unwrap();
    job.wait().await;
    let time = "2027-06-01T00:00:05Z";
    let expected = json!({
        "job": "count", "fire_id": format!("count@{time}"), "scheduled_at": time, "fired_at": time, "finished_at": time,
        "jitter_offset": 0.0, "attempt": 1, "status": "succeeded", "output": {"rows": 3}, "usage": null, "error": null,
        "unknown_outcomes": [],
    });
    assert_eq!(json!(records(&job).await), json!([expected]));
}

#[tokio::test(start_paused = true)]
async fn an_output_too_deep_to_read_back_fails_its_fire_and_not_the_history() {
    let rig = Rig::new();
    let job = rig.scheduler.at(at(1)).invoke(|_| async { Ok((0..200).fold(json!(1), |inner, _| json!([inner]))) });
    let job = job.await.unwrap();
    job.wait().await;
    assert_eq!(records(&job).await[0].error.as_ref().unwrap().code, ErrorCode::InvalidResponse);
}

#[tokio::test(start_paused = true)]
async fn a_closure_that_returns_ok_at_its_token_is_cancelled_all_the_same() {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(10)).overlap(Overlap::Replace).invoke(|fire| async move {
        fire.token.cancelled().await;
        Ok(())
    });
    let job = job.await.unwrap();
    pass(21).await;
    job.stop(Stop::Cancel(secs(1))).await;
    assert_eq!(outline(&job).await, [(10, Cancelled, 1), (20, Cancelled, 1)]);
}
