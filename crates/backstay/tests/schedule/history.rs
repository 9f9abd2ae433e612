//! What a job's history keeps, and for how long.

use backstay::Retry;
use backstay::schedule::FireStatus::*;
use backstay::schedule::Overlap;
use backstay::testing::{Reply, ScriptedModel};

use crate::agents::{approve, call_refund, clerk, refund};
use crate::support::{Rig, Seen, at, outline, pass, secs};

#[tokio::test(start_paused = true)]
async fn refused_triggers_share_a_record_with_the_skipped_slots_and_an_id_with_no_fire() {
    let rig = Rig::new();
    let job = rig.scheduler.every(secs(10)).history_limit(3).invoke(rig.taking(95)).await.unwrap();
    let mut ids = std::collections::HashSet::new();
    pass(11).await;
    for _ in 0..9 {
        ids.extend([job.trigger_now().await.unwrap().fire_id, job.trigger_now().await.unwrap().fire_id]);
        pass(10).await;
    }
    pass(5).await;
    assert_eq!(outline(&job).await, [(10, Succeeded, 1), (11, SkippedOverlap, 27)]);
    assert_eq!((ids.len(), job.counters().await.unwrap().skipped), (18, 27));
}

#[tokio::test(start_paused = true)]
async fn a_fire_that_many_have_passed_is_kept_with_its_run_as_long_as_any_other() {
    let rig = Rig::new();
    let replies = std::iter::once(Reply::status(401).after(secs(65))).chain((0..9).map(|_| Reply::text("ok")));
    let agent = clerk(&ScriptedModel::new(replies), rig.store()).timeout(secs(100)).build().unwrap();
    let job = agent.every(secs(10)).name("j").overlap(Overlap::Allow(2)).history_limit(3).invoke("Go.").await.unwrap();
    let has_run = async || rig.store().run(&format!("j@{}", at(10))).await.unwrap().is_some();
    pass(91).await;
    assert_eq!(outline(&job).await, [(10, Failed, 1), (80, Succeeded, 1), (90, Succeeded, 1)]);
    assert!(has_run().await);
    pass(10).await;
    assert_eq!((outline(&job).await[0].0, has_run().await), (80, false));
}

#[tokio::test(start_paused = true)]
async fn pruning_leaves_a_retry_the_run_that_it_resumes() {
    let (rig, refunds) = (Rig::new(), Seen::new());
    let model = ScriptedModel::new([call_refund(), Reply::status(503), Reply::text("done")]);
    let agent = clerk(&model, rig.store()).tool(refund(&refunds, 0)).build().unwrap();
    let retry = Retry::builder().max_attempts(2).base(secs(100)).build().unwrap();
    let job = agent.at(at(1)).retry(retry).invoke("Go.").await.unwrap();
    pass(50).await;
    assert_eq!(rig.store().prune_runs(secs(1)).await.unwrap(), 0);
    job.wait().await;
    pass(2).await;
    assert_eq!((outline(&job).await, refunds.all().len()), (vec![(1, Succeeded, 1)], 1));
    assert_eq!(rig.store().prune_runs(secs(1)).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_run_of_a_removed_jobs_fire_is_left_to_recovery() {
    let (rig, model) = (Rig::new(), ScriptedModel::new([call_refund(), Reply::text("done")]));
    let agent = clerk(&model, rig.store()).tool(refund(&Seen::new(), 0).requires_approval()).build().unwrap();
    let id = format!("j@{}", at(1));
    agent.at(at(1)).name("j").invoke("Go.").await.unwrap();
    pass(2).await;
    agent.scheduler().unwrap().shutdown(secs(1)).await;
    rig.store().remove_job("j").await.unwrap();
    approve(rig.store(), &id).await;
    assert_eq!(rig.store().recover([agent]).await.unwrap(), [id]);
    pass(1).await;
}
