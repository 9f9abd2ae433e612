//! A failed attempt is followed by another, until the policy or the next fire ends them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use backstay::model::BoundSource;
use backstay::schedule::FireStatus::*;
use backstay::schedule::RunRecord;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{AgentEvent, Usage};

use super::Driver;
use super::stage::*;

pub async fn a_retry_resumes_the_run(stage: &Stage<impl Driver>) {
    let payments = Seen::new();
    let usage = Usage::new(10, 1);
    let agent = clerk([call_pay().usage(usage), Reply::status(503), Reply::text("done").usage(usage)]);
    let _server = stage.serve(on_demand(agent.tool(payments.pay(SECOND))).retry(retry(2, SECOND))).await;
    let record = stage.record_with(&stage.trigger().await, Succeeded).await;
    assert_eq!((record.output_text(), record.attempt, payments.all().len()), (Some("done"), 2, 1));
    assert_eq!((record.usage.unwrap().input_tokens, record.error.is_none()), (Some(20), true));
}

pub async fn the_last_failure_is_reported_once(stage: &Stage<impl Driver>) {
    let alerts = Seen::new();
    let job = on_demand(clerk([Reply::status(503), Reply::status(503), Reply::status(502)]));
    let _server = stage.serve(job.retry(retry(3, SECOND)).on_error(alerts.callback())).await;
    stage.record_with(&stage.trigger().await, Failed).await;
    let [alert] = &alerts.reach(1).await[..] else { panic!("only the last attempt is reported") };
    assert_eq!((alert.attempt, alert.error.as_ref().unwrap().status), (3, Some(502)));
    let counters = stage.job(JOB).await.unwrap().counters;
    assert_eq!((counters.fired, counters.failed, counters.retries), (1, 1, 2));
}

pub async fn the_next_fire_cuts_a_retry_off(stage: &Stage<impl Driver>) {
    let is_retry = Arc::new(AtomicBool::new(false));
    let hangs = Arc::clone(&is_retry);
    let model = ScriptedModel::from_fn(move |_| if hangs.load(SeqCst) { Reply::hang() } else { Reply::status(503) });
    let agent = clerk_on(&model).total_execution_timeout(30 * SECOND).on_event(move |_, event| {
        if let AgentEvent::RunStarted { resumed, .. } = event {
            is_retry.store(*resumed, SeqCst);
        }
    });
    let _server = stage.serve(agent.build().unwrap().every(10 * SECOND).retry(retry(5, SECOND / 10))).await;
    let was_cut_off = |record: &RunRecord| {
        let bound = record.error.as_ref().and_then(|error| error.context.bound);
        record.status == Failed && bound.is_some_and(|bound| bound.source == BoundSource::Schedule)
    };
    let records = stage.records_when(|records| records.iter().rev().skip(1).any(was_cut_off)).await;
    let cut = records.iter().position(was_cut_off).unwrap();
    assert_eq!((records[cut].attempt, records[cut + 1].skipped), (2, None));
    assert!(records[cut].error.as_ref().unwrap().partial_run().is_none());
}
