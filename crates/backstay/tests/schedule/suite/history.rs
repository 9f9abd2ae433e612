//! What the history keeps.

use backstay::schedule::FireStatus::Succeeded;
use backstay::schedule::Overlap;
use backstay::testing::{Reply, ScriptedModel};

use super::Driver;
use super::stage::*;

pub async fn runs_are_deleted_with_their_records(stage: &Stage<impl Driver>) {
    let successes = Seen::new();
    let job = on_demand(clerk_on(&ScriptedModel::from_fn(|_| Reply::text("ok"))));
    let _server = stage.serve(job.overlap(Overlap::Queue(9)).history_limit(2).on_success(successes.callback())).await;
    let mut ids = Vec::new();
    for _ in 0..5 {
        ids.push(stage.trigger().await);
    }
    assert!(successes.reach(5).await.iter().all(|record| record.output_text() == Some("ok")));

    let kept = stage.finished(2).await;
    assert_eq!(kept.iter().map(|record| record.fire_id.clone()).collect::<Vec<_>>(), ids[3..]);
    for id in &ids[..3] {
        eventually("its run is gone", async || stage.run_summary(id).await.ok()?.is_none().then_some(())).await;
    }
    assert!(stage.stored_run(&ids[3]).await.unwrap().is_some());
    assert_eq!(stage.totals().await, [5, 5, 0, 0], "the counters outlast the records");
}

pub async fn a_removed_job_leaves_nothing(stage: &Stage<impl Driver>) {
    let _server = stage.serve(on_demand(clerk([Reply::text("ok")]))).await;
    let id = stage.trigger().await;
    stage.record_with(&id, Succeeded).await;
    stage.remove_job(JOB).await.unwrap();
    assert!(stage.pause_job(JOB).await.unwrap_err().is_not_found());
    assert!(stage.job_history(JOB, 1).await.unwrap_err().is_not_found());
    assert!(stage.stored_run(&id).await.unwrap().is_none());
}
