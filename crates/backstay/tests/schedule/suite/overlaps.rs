//! What becomes of a fire that is due while another is unfinished.

use backstay::Decision;
use backstay::schedule::FireStatus::*;
use backstay::schedule::Overlap;
use backstay::testing::Reply;

use super::Driver;
use super::stage::*;

pub async fn queued_fires_run_in_order(stage: &Stage<impl Driver>) {
    let agent = clerk([call_pay(), Reply::text("1"), Reply::text("2"), Reply::text("3")]);
    let agent = agent.tool(Seen::new().pay(SECOND).requires_approval());
    let _server = stage.serve(on_demand(agent).overlap(Overlap::Queue(2))).await;
    let first = stage.trigger().await;
    stage.record_with(&first, Waiting).await;
    for status in [Pending, Pending, SkippedOverlap] {
        assert_eq!(stage.trigger_job(JOB).await.unwrap().status, status);
    }
    stage.decide_on(&first, Decision::Approve).await;
    let records = stage.finished(4).await;
    let outputs: Vec<_> = records.iter().map(|record| record.output_text()).collect();
    assert_eq!(outputs, [Some("1"), Some("2"), Some("3"), None]);
}

pub async fn a_new_fire_replaces_a_running_one(stage: &Stage<impl Driver>) {
    let payments = Seen::new();
    let agent = clerk([call_pay(), Reply::text("ok")]).tool(payments.pay(DAY).timeout(DAY));
    let _server = stage.serve(on_demand(agent).overlap(Overlap::Replace)).await;
    stage.trigger().await;
    payments.reach(1).await;
    stage.trigger().await;
    let records = stage.finished(2).await;
    assert_eq!(statuses(&records), [Cancelled, Succeeded]);
    assert!(records[0].finished_at <= records[1].fired_at);
    assert_eq!(stage.totals().await, [2, 1, 0, 1]);
}

pub async fn a_new_fire_replaces_one_in_a_back_off(stage: &Stage<impl Driver>) {
    let job = on_demand(clerk([Reply::status(503), Reply::text("ok")]));
    let _server = stage.serve(job.overlap(Overlap::Replace).retry(retry(2, DAY / 2))).await;
    stage.trigger().await;
    stage.backing_off().await;
    stage.trigger().await;
    let records = stage.finished(2).await;
    assert_eq!((statuses(&records), records[0].attempt), (vec![Cancelled, Succeeded], 1));
}
