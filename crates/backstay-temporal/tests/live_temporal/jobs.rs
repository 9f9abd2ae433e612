//! Jobs keep their slots, policies and controls.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::model::BoundSource;
use backstay::schedule::{FireStatus, Misfire, Overlap, RunRecord, SkipReason, Trigger};
use backstay::store::RunFilter;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, AgentEvent, Decision, ErrorCode, Retry};
use backstay_temporal::Fleet;
use futures_util::future::try_join_all;

use crate::server::{Server, eventually};
use crate::stage::*;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn keep_their_rules() {
    let server = Server::start().await;
    tokio::join!(
        each_slot_fires_once_with_two_workers(&server),
        a_retry_resumes_the_run_and_the_last_failure_is_reported_once(&server),
        the_next_fire_cuts_a_retry_off(&server),
        a_waiting_fire_is_in_the_way(&server),
        a_new_fire_replaces_the_old(&server),
        runs_are_deleted_with_their_records(&server),
        missed_and_paused_slots_are_accounted_for(&server),
    );
}

fn answering() -> Agent {
    ScriptedModel::from_fn(|_| Reply::text("ok")).client().agent("model").build().unwrap()
}

/// The job's records, oldest first, once they satisfy `are_ready`.
async fn history(fleet: &Fleet, are_ready: impl Fn(&[RunRecord]) -> bool) -> Vec<RunRecord> {
    let read = || async {
        let mut records = fleet.job_history("job", 1000).await.ok()?;
        records.reverse();
        are_ready(&records).then_some(records)
    };
    eventually("the job got that far", read).await
}

fn over(count: usize) -> impl Fn(&[RunRecord]) -> bool {
    move |records| records.len() >= count && records[..count].iter().all(|record| record.status.is_finished())
}

async fn each_slot_fires_once_with_two_workers(server: &Server) {
    // Enough to fill a page of history.
    const SLOTS: usize = 45;
    let ran = Arc::new(Mutex::new(Vec::new()));
    let mut workers = Vec::new();
    for _ in 0..2 {
        let (ran, model) = (Arc::clone(&ran), ScriptedModel::from_fn(|_| Reply::text("ok")));
        let agent = model.client().agent("model").on_step_start(move |id, _| ran.lock().unwrap().push(id.to_owned()));
        let job = agent.build().unwrap().cron("* * * * * *").name("job").max_runs(SLOTS as u64);
        let job = job.overlap(Overlap::Allow(100)).misfire_grace(DAY).define("go").unwrap();
        workers.push(Working::start(server.fleet("slots").await.worker().job(job)));
    }
    let fleet = server.fleet("slots").await;
    history(&fleet, over(SLOTS / 2)).await;
    workers.remove(0).stop().await;

    let records = history(&fleet, over(SLOTS)).await;
    assert!(records.iter().all(|record| record.output_text() == Some("ok")), "{records:?}");
    assert!(records.windows(2).all(|pair| pair[0].scheduled_at + SECOND == pair[1].scheduled_at));
    let ran = ran.lock().unwrap().clone();
    assert_eq!((ran.len(), records.len()), (SLOTS, SLOTS));
    assert_eq!(BTreeSet::from_iter(ran), records.into_iter().map(|record| record.fire_id).collect());
    let job = fleet.jobs().await.unwrap().remove(0);
    assert_eq!((job.counters.fired, job.counters.succeeded, job.next_runs.len()), (45, 45, 0));
}

async fn a_retry_resumes_the_run_and_the_last_failure_is_reported_once(server: &Server) {
    let (fleet, calls, alerts) = (server.fleet("retries").await, Calls::default(), Calls::default());
    let failure = || Reply::status(503);
    let replies = [call("pay"), failure(), Reply::text("paid"), failure(), failure(), failure(), Reply::text("late")];
    let agent = script(replies).tool(calls.tool("pay", AT_ONCE)).max_retries(0).build().unwrap();
    let (retry, alert) = (Retry::builder().max_attempts(2).base(SECOND).build().unwrap(), alerts.clone());
    let job = agent.every(DAY).name("job").retry(retry).on_error(move |_| alert.add()).define("go").unwrap();
    let _working = Working::start(fleet.worker().job(job));
    history(&fleet, over(0)).await;

    fleet.trigger_job("job").await.unwrap();
    let first = history(&fleet, over(1)).await.remove(0);
    assert_eq!((first.output_text(), first.attempt, calls.count(), alerts.count()), (Some("paid"), 2, 1, 0));
    fleet.trigger_job("job").await.unwrap();
    let second = history(&fleet, over(2)).await.remove(1);
    assert_eq!((second.status, second.attempt, second.error.unwrap().status), (FireStatus::Failed, 2, Some(503)));
    alerts.reach(1).await;

    fleet.resume(&second.fire_id).await.unwrap_err();
    alerts.reach(2).await;
    fleet.resume(&second.fire_id).await.unwrap();
    let records = history(&fleet, |records| records.last().unwrap().output_text() == Some("late")).await;
    let counters = fleet.job("job").await.unwrap().counters;
    assert_eq!((records.len(), counters.fired, counters.succeeded, counters.failed, counters.retries), (2, 2, 2, 0, 2));

    fleet.remove_job("job").await.unwrap();
    assert_eq!((fleet.pause_job("job").await.unwrap_err().code, alerts.count()), (ErrorCode::InvalidRequest, 2));
    assert!(fleet.stored_run(&first.fire_id).await.unwrap().is_none());
}

async fn the_next_fire_cuts_a_retry_off(server: &Server) {
    let fleet = server.fleet("cut").await;
    let is_retry = Arc::new(AtomicBool::new(false));
    let tell = Arc::clone(&is_retry);
    let model = ScriptedModel::from_fn(move |_| if is_retry.load(SeqCst) { Reply::hang() } else { Reply::status(503) });
    let agent = model.builder().without_breaker().build().unwrap().agent("model").on_event(move |_, event| {
        if let AgentEvent::RunStarted { resumed, .. } = event {
            tell.store(*resumed, SeqCst);
        }
    });
    let agent = agent.max_retries(0).total_execution_timeout(30 * SECOND).build().unwrap();
    let retry = Retry::builder().max_attempts(5).base(SECOND / 10).build().unwrap();
    let _working =
        Working::start(fleet.worker().job(agent.every(10 * SECOND).name("job").retry(retry).define("go").unwrap()));
    let was_cut_off = |record: &RunRecord| {
        let bound = record.error.as_ref().and_then(|error| error.context.bound);
        record.status == FireStatus::Failed && bound.is_some_and(|bound| bound.source == BoundSource::Schedule)
    };
    let records = history(&fleet, |records| records.iter().any(was_cut_off)).await;
    let cut = records.iter().position(was_cut_off).unwrap();
    assert_eq!((records[cut].attempt, records[cut + 1].skipped), (2, None));
}

async fn a_waiting_fire_is_in_the_way(server: &Server) {
    let (fleet, heard) = (server.fleet("waiting").await, Calls::default());
    let agent =
        script([call("pay"), Reply::text("paid")]).tool(Calls::default().tool("pay", AT_ONCE).requires_approval());
    let hear = heard.clone();
    let job = agent.build().unwrap().every(DAY).name("job").on_waiting(move |_| hear.add()).define("go").unwrap();
    let _working = Working::start(fleet.worker().job(job));
    history(&fleet, over(0)).await;

    let id = fleet.trigger_job("job").await.unwrap().fire_id;
    heard.reach(1).await;
    assert_eq!(fleet.job("job").await.unwrap().recent[0].status, FireStatus::Waiting);
    for _ in 0..3 {
        assert_eq!(fleet.trigger_job("job").await.unwrap().status, FireStatus::SkippedOverlap);
    }
    assert_eq!(history(&fleet, over(0)).await[1].skipped.unwrap().count, 3);
    fleet.decide(&id, &pending(fleet.outcome(&id).await)[0].id, Decision::Approve, "ada").await.unwrap();
    assert_eq!(history(&fleet, over(2)).await[0].output_text(), Some("paid"));
}

async fn a_new_fire_replaces_the_old(server: &Server) {
    let (fleet, calls) = (server.fleet("replace").await, Calls::default());
    let agent = script([call("hung"), Reply::text("ok")]).tool(calls.tool("hung", NEVER)).build().unwrap();
    let job = agent.every(DAY).name("job").overlap(Overlap::Replace).define("go").unwrap();
    let _working = Working::start(fleet.worker().job(job));
    history(&fleet, over(0)).await;

    fleet.trigger_job("job").await.unwrap();
    calls.reach(1).await;
    fleet.trigger_job("job").await.unwrap();
    let records = history(&fleet, over(2)).await;
    assert_eq!((records[0].status, records[1].status), (FireStatus::Cancelled, FireStatus::Succeeded));
    assert!(records[0].finished_at <= records[1].fired_at);
}

async fn runs_are_deleted_with_their_records(server: &Server) {
    // Records leave in pages of 20, once 60 have ended.
    let (fleet, job) = (server.fleet("kept").await, answering().every(DAY).name("kept").history_limit(1));
    let _working = Working::start(fleet.worker().job(job.overlap(Overlap::Allow(100)).define("go").unwrap()));
    let first = eventually("the job is there", || async { fleet.trigger_job("kept").await.ok() }).await.fire_id;
    eventually("it has ended", || async { fleet.job("kept").await.ok().filter(|it| it.counters.succeeded == 1) }).await;
    assert!(fleet.stored_run(&first).await.unwrap().is_some());
    for _ in 0..6 {
        try_join_all((0..10).map(|_| fleet.trigger_job("kept"))).await.unwrap();
    }
    let mut all = RunFilter::default();
    all.limit = Some(100);
    let is_trimmed = || async {
        let has_ended = fleet.job("kept").await.ok()?.counters.succeeded == 61;
        (has_ended && fleet.runs(all.clone()).await.ok()?.len() == 41).then_some(())
    };
    eventually("the oldest runs are gone", is_trimmed).await;
    assert!(fleet.stored_run(&first).await.unwrap().is_none());
}

async fn missed_and_paused_slots_are_accounted_for(server: &Server) {
    let fleet = server.fleet("missed").await;
    let job =
        |every| answering().every(every).name("job").misfire(Misfire::Skip).misfire_grace(SECOND).define("go").unwrap();
    let working = Working::start(fleet.worker().job(job(SECOND)));
    history(&fleet, over(1)).await;
    working.stop().await;
    tokio::time::sleep(4 * SECOND).await;
    let working = Working::start(fleet.worker().job(job(SECOND)));
    let is_outage =
        |record: &RunRecord| record.skipped.is_some_and(|it| it.reason == SkipReason::Misfire && it.count > 1);
    history(&fleet, |records| records.iter().any(is_outage)).await;

    fleet.pause_job("job").await.unwrap();
    tokio::time::sleep(2 * SECOND).await;
    assert_eq!(fleet.resume_job("job").await.unwrap().unwrap().skipped.unwrap().reason, SkipReason::Paused);
    fleet.pause_job("job").await.unwrap();
    for pair in history(&fleet, over(0)).await.windows(2) {
        assert_eq!(pair[0].skipped.map_or(pair[0].scheduled_at, |it| it.through) + SECOND, pair[1].scheduled_at);
    }

    working.stop().await;
    let _working = Working::start(fleet.worker().job(job(DAY)));
    let redefined = || async { fleet.job("job").await.ok().filter(|it| it.schedule.trigger == Trigger::Every(DAY)) };
    assert!(eventually("it has the new schedule", redefined).await.paused);
}
