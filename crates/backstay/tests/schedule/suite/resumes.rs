//! A fire follows its run when someone resumes that.

use backstay::schedule::FireStatus::*;
use backstay::schedule::Overlap;
use backstay::testing::Reply;
use backstay::{Decision, Outcome};
use futures_util::future::join_all;

use super::Driver;
use super::stage::*;

pub async fn a_resumed_fire_gets_its_runs_new_outcome_and_no_retry(stage: &Stage<impl Driver>) {
    let outcomes = Seen::new();
    let agent = clerk([Reply::status(401), Reply::status(503), Reply::text("late")]);
    let job = on_demand(agent.clone()).retry(retry(9, SECOND));
    let _server = stage.serve(job.on_error(outcomes.callback()).on_success(outcomes.callback())).await;
    let id = stage.trigger().await;
    outcomes.reach(1).await;

    stage.0.resume(agent.clone(), &id).await.unwrap_err();
    outcomes.reach(2).await;
    assert_eq!(stage.totals().await, [1, 0, 1, 0]);
    stage.0.resume(agent, &id).await.unwrap();
    let errors: Vec<_> = outcomes.reach(3).await.into_iter().map(|record| record.error?.status).collect();
    assert_eq!(errors, [Some(401), Some(503), None]);

    let [record] = &stage.finished(1).await[..] else { panic!("a fire has one record") };
    assert_eq!((record.output_text(), record.resumed, record.attempt), (Some("late"), true, 1));
    assert_eq!(stage.totals().await, [1, 1, 0, 0]);
}

pub async fn a_resume_in_a_back_off_ends_the_fire_once(stage: &Stage<impl Driver>) {
    let successes = Seen::new();
    let agent = clerk([Reply::status(503), Reply::text("done")]);
    let job = on_demand(agent.clone()).retry(retry(2, 20 * SECOND)).on_success(successes.callback());
    let _server = stage.serve(job).await;
    let id = stage.trigger().await;
    stage.backing_off().await;
    stage.0.resume(agent, &id).await.unwrap();
    stage.record_with(&id, Succeeded).await;
    tokio::time::sleep(21 * SECOND).await;
    assert_eq!((successes.reach(1).await.len(), stage.totals().await), (1, [1, 1, 0, 0]));
}

pub async fn an_old_fire_becomes_the_latest_when_it_is_resumed(stage: &Stage<impl Driver>) {
    // Enough for Temporal to move the first record out of the job's own state.
    const LATER: usize = 42;
    let agent = clerk(std::iter::once(Reply::status(401)).chain((0..=LATER).map(|_| Reply::text("ok"))));
    let _server = stage.serve(on_demand(agent.clone()).overlap(Overlap::Allow(100))).await;
    let id = stage.trigger().await;
    stage.record_with(&id, Failed).await;
    for _ in 0..LATER / 7 {
        join_all((0..7).map(|_| stage.trigger())).await;
    }
    let count = stage.finished(1 + LATER).await.len();
    stage.0.resume(agent, &id).await.unwrap();
    let records = stage.records_when(|records| records.iter().all(|record| record.status == Succeeded)).await;
    assert_eq!((records.len(), &records.last().unwrap().fire_id), (count, &id));
}

pub async fn a_resumed_fire_that_comes_to_wait_is_continued(stage: &Stage<impl Driver>) {
    let payments = Seen::new();
    let waits = Seen::new();
    let agent = clerk([Reply::status(401), call_pay(), Reply::text("done")]);
    let agent = agent.tool(payments.pay(SECOND).requires_approval());
    let _server = stage.serve(on_demand(agent.clone()).on_waiting(waits.callback())).await;
    let id = stage.trigger().await;
    stage.record_with(&id, Failed).await;
    assert!(matches!(stage.0.resume(agent, &id).await, Ok(Outcome::Suspended(_))));
    waits.reach(1).await;
    assert_eq!(stage.trigger_job(JOB).await.unwrap().status, SkippedOverlap);
    stage.decide_on(&id, Decision::Approve).await;
    stage.record_with(&id, Succeeded).await;
    assert_eq!((stage.totals().await, payments.all().len(), waits.all().len()), ([1, 1, 0, 0], 1, 1));
}
