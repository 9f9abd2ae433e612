//! Fires that wait for a person, and calls of unknown outcome.

use backstay::schedule::FireStatus::*;
use backstay::testing::Reply;
use backstay::{Decision, OnUnknownOutcome};
use serde_json::json;

use super::Driver;
use super::stage::*;

pub async fn the_skips_behind_a_waiting_fire_share_a_record(stage: &Stage<impl Driver>) {
    let skips = Seen::new();
    let agent = clerk([call_pay(), Reply::text("paid")]).tool(Seen::new().pay(SECOND).requires_approval());
    let _server = stage.serve(agent.build().unwrap().every(SECOND).history_limit(2).on_skip(skips.callback())).await;
    let records = stage.records_when(|records| records.iter().any(|record| record.status == Waiting)).await;
    let id = &records.iter().find(|record| record.status == Waiting).unwrap().fire_id;
    skips.reach(4).await;
    stage.pause_job(JOB).await.unwrap();
    stage.decide_on(id, Decision::Approve).await;

    let records = stage.finished(2).await;
    assert_eq!((statuses(&records), records[0].output_text()), (vec![Succeeded, SkippedOverlap], Some("paid")));
    let count = records[1].skipped.unwrap().count;
    assert_eq!(stage.job(JOB).await.unwrap().counters.skipped, count);
    // The callback gets each addition by itself.
    let announced = || skips.all().iter().map(|record| record.skipped.unwrap().count).sum::<u64>();
    eventually("every skip was announced once", async || (announced() == count).then_some(())).await;
}

pub async fn an_unknown_outcome_makes_the_fire_wait_for_a_person(stage: &Stage<impl Driver>) {
    let payments = Seen::new();
    let waits = Seen::new();
    let agent = clerk([call_pay(), Reply::text("paid")]).tool(payments.pay_with_lost_answer());
    let _server = stage.serve(on_demand(agent).retry(retry(3, SECOND)).on_waiting(waits.callback())).await;
    let id = stage.trigger().await;
    assert_eq!(waits.reach(1).await[0].fire_id, id);
    assert_eq!(stage.trigger_job(JOB).await.unwrap().status, SkippedOverlap);

    stage.decide_on(&id, Decision::Supply { result: json!("the bank has it") }).await;
    let record = stage.record_with(&id, Succeeded).await;
    assert_eq!((record.attempt, record.unknown_outcomes.len(), payments.all().len()), (1, 0, 1));
}

pub async fn a_record_shows_the_unknown_outcomes_that_the_model_was_told_of(stage: &Stage<impl Driver>) {
    let agent = clerk([call_pay(), Reply::text("perhaps"), call_pay(), Reply::status(401)]);
    let agent = agent.tool(Seen::new().pay_with_lost_answer()).on_unknown_outcome(OnUnknownOutcome::TellModel);
    let _server = stage.serve(on_demand(agent)).await;
    for status in [Succeeded, Failed] {
        let record = stage.record_with(&stage.trigger().await, status).await;
        assert_eq!(json!(record)["unknown_outcomes"][0]["name"], "pay", "{record:?}");
        assert_eq!(stage.job(JOB).await.unwrap().recent[0].unknown_outcomes.len(), 1);
    }
}
