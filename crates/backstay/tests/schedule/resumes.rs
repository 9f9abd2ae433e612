//! A fire follows its run when someone resumes that.

use backstay::schedule::FireStatus::*;
use backstay::schedule::{Overlap, ScheduledJob};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{ErrorCode, Retry};

use crate::agents::{approve, call_refund, clerk, refund};
use crate::support::{Process, Rig, Seen, at, outline, pass, secs};

fn id(slot: i64) -> String {
    format!("ops@night@{}", at(slot))
}

async fn totals(job: &ScheduledJob) -> [u64; 4] {
    let counters = job.counters().await.unwrap();
    [counters.fired, counters.succeeded, counters.failed, counters.cancelled]
}

#[test]
fn with_no_scheduler_the_history_is_right_at_once_and_the_next_one_calls_on_success() {
    let (folder, told) = (tempfile::tempdir().unwrap(), Seen::new());
    let model = ScriptedModel::new([Reply::status(401), Reply::text("done")]);
    let serve = async |rig: &Rig| {
        let job = clerk(&model, rig.store()).build().unwrap().at(at(1)).name("ops@night");
        job.on_error(told.callback()).on_success(told.callback()).invoke("Go.").await.unwrap().wait().await;
    };
    Process::start(folder.path(), 0).run(serve);
    Process::start(folder.path(), 100).run(async |rig| {
        clerk(&model, rig.store()).build().unwrap().resume(id(1)).await.unwrap();
        let job = rig.store().jobs().await.unwrap().remove(0);
        assert_eq!((job.counters.fired, job.counters.succeeded, job.counters.failed), (1, 1, 0));
        let [record] = &rig.store().job_history("ops@night", 9).await.unwrap()[..] else { panic!() };
        assert_eq!((record.output_text(), record.resumed, record.finished_at), (Some("done"), true, Some(at(100))));
        assert!(record.error.is_none());
    });
    for start in [200, 300] {
        Process::start(folder.path(), start).run(serve);
        assert_eq!(told.all().iter().map(|it| it.status).collect::<Vec<_>>(), [Failed, Succeeded]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resumed_fire_is_in_the_way_and_outlasts_the_jobs_own_deadline() {
    let (folder, successes) = (tempfile::tempdir().unwrap(), Seen::new());
    let (rig, operator) = (Rig::on_file(folder.path(), 0).await, Rig::on_file(folder.path(), 0).await);
    let model = ScriptedModel::new([Reply::hang(), Reply::text("done").after(secs(25))]);
    let agent = clerk(&model, rig.store()).total_execution_timeout(secs(5)).build().unwrap();
    let job = agent.every(secs(20)).name("ops@night").on_success(successes.callback()).invoke("Go.").await.unwrap();
    pass(30).await;
    let run = tokio::spawn(clerk(&model, operator.store()).build().unwrap().resume(id(20)).into_future());
    pass(15).await;
    assert_eq!(outline(&job).await, [(20, Running, 1), (40, SkippedOverlap, 1)]);
    run.await.unwrap().unwrap();
    pass(1).await;
    assert_eq!((successes.all().len(), totals(&job).await), (1, [1, 1, 0, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_later_fire_replaces_a_resumed_one() {
    let (rig, model) = (Rig::new(), ScriptedModel::new([Reply::status(401), Reply::hang(), Reply::text("next")]));
    let agent = clerk(&model, rig.store()).build().unwrap();
    let job = agent.every(secs(20)).name("ops@night").overlap(Overlap::Replace).invoke("Go.").await.unwrap();
    pass(30).await;
    assert_eq!((agent.resume(id(20)).await.unwrap_err().code, rig.now()), (ErrorCode::Cancelled, 40));
    pass(2).await;
    assert_eq!(outline(&job).await, [(20, Cancelled, 1), (40, Succeeded, 1)]);
    assert_eq!(totals(&job).await, [2, 1, 0, 1]);
}

#[test]
fn a_fire_resumed_with_no_scheduler_is_left_to_recovery_when_its_job_is_removed() {
    let (folder, refunds) = (tempfile::tempdir().unwrap(), Seen::new());
    let model = ScriptedModel::new([Reply::status(401), call_refund(), Reply::text("done")]);
    let agent = |rig: &Rig| clerk(&model, rig.store()).tool(refund(&refunds, 0).requires_approval()).build().unwrap();
    Process::start(folder.path(), 0)
        .run(async |rig| agent(rig).at(at(1)).name("ops@night").invoke("Go.").await.unwrap().wait().await);
    Process::start(folder.path(), 100).run(async |rig| {
        assert_eq!(agent(rig).resume(id(1)).await.unwrap_err().code, ErrorCode::Waiting);
        rig.store().remove_job("ops@night").await.unwrap();
        approve(rig.store(), &id(1)).await;
        assert_eq!(rig.store().recover([agent(rig)]).await.unwrap(), [id(1)]);
        pass(1).await;
    });
    assert_eq!(refunds.all().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_resume_whose_look_up_fails_leaves_the_fire_as_it_was() {
    for (attempts, statuses) in [(1, [Failed]), (2, [Succeeded])] {
        let (rig, told) = (Rig::new(), Seen::new());
        let agent = clerk(&ScriptedModel::new([Reply::status(503), Reply::text("done")]), rig.store());
        let retry = Retry::builder().max_attempts(attempts).base(secs(100)).build().unwrap();
        let job = agent.clone().build().unwrap().at(at(1)).name("ops@night").retry(retry);
        let _job = job.on_error(told.callback()).on_success(told.callback()).invoke("Go.").await.unwrap();
        pass(5).await;
        let vault = |_| async {
            pass(3).await;
            Err::<&str, _>(std::io::Error::other("the vault is down"))
        };
        agent.private_data_from("token", vault).build().unwrap().resume(id(1)).await.unwrap_err();
        pass(200).await;
        assert_eq!(told.all().iter().map(|it| it.status).collect::<Vec<_>>(), statuses);
    }
}
