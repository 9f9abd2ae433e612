//! Every slot is run or recorded as skipped, once.

use std::collections::BTreeSet;

use backstay::schedule::{Misfire, Overlap, RunRecord, SkipReason, Trigger};
use backstay::testing::{Reply, ScriptedModel};

use super::Driver;
use super::stage::*;

pub async fn each_slot_fires_once_with_two_processes(stage: &Stage<impl Driver>) {
    const SLOTS: usize = 45;
    let run_ids = Seen::new();
    let job = || {
        let run_ids = run_ids.clone();
        let agent = clerk_on(&ScriptedModel::from_fn(|_| Reply::text("ok")));
        let agent = agent.on_step_start(move |id, _| run_ids.push(id.to_owned())).build().unwrap();
        agent.cron("* * * * * *").max_runs(SLOTS as u64).overlap(Overlap::Allow(100)).misfire_grace(DAY)
    };
    let first = stage.serve(job()).await;
    let _second = stage.serve(job()).await;
    stage.finished(SLOTS / 2).await;
    stage.0.shut_down(first).await;

    let records = stage.finished(SLOTS).await;
    assert!(records.iter().all(|record| record.output_text() == Some("ok")), "{records:?}");
    assert!(records.windows(2).all(|pair| pair[0].scheduled_at + SECOND == pair[1].scheduled_at));
    assert_eq!((run_ids.all().len(), records.len()), (SLOTS, SLOTS));
    assert_eq!(BTreeSet::from_iter(run_ids.all()), records.into_iter().map(|record| record.fire_id).collect());
    let job = stage.jobs().await.unwrap().remove(0);
    assert_eq!((job.counters.fired, job.counters.succeeded, job.next_runs.len()), (45, 45, 0));
    assert_eq!((job.agent.as_deref(), job.recent.len(), &job.recent[0].output), (Some("clerk"), 20, &None));
}

pub async fn missed_and_paused_slots_are_accounted_for(stage: &Stage<impl Driver>) {
    let agent = clerk_on(&ScriptedModel::from_fn(|_| Reply::text("ok"))).build().unwrap();
    let job = |interval| agent.every(interval).misfire(Misfire::Skip).misfire_grace(SECOND);
    let server = stage.serve(job(SECOND)).await;
    stage.finished(1).await;
    stage.0.shut_down(server).await;
    tokio::time::sleep(4 * SECOND).await;
    let server = stage.serve(job(SECOND)).await;
    let is_outage =
        |record: &RunRecord| record.skipped.is_some_and(|it| it.reason == SkipReason::Misfire && it.count > 1);
    stage.records_when(|records| records.iter().any(is_outage)).await;

    stage.pause_job(JOB).await.unwrap();
    tokio::time::sleep(2 * SECOND).await;
    assert_eq!(stage.resume_job(JOB).await.unwrap().unwrap().skipped.unwrap().reason, SkipReason::Paused);
    stage.pause_job(JOB).await.unwrap();
    for pair in stage.finished(0).await.windows(2) {
        assert_eq!(pair[0].skipped.map_or(pair[0].scheduled_at, |it| it.through) + SECOND, pair[1].scheduled_at);
    }

    stage.0.shut_down(server).await;
    let _server = stage.serve(job(DAY)).await;
    let redefined = async || stage.job(JOB).await.ok().filter(|job| job.schedule.trigger == Trigger::Every(DAY));
    assert!(eventually("it has the new schedule", redefined).await.paused);
}
