use backstay::agent::AgentBuilder;
use backstay::schedule::FireStatus::*;
use backstay::schedule::{Misfire, Overlap};
use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{CancellationToken, Decision, ErrorCode, Retry, Store, Tool, tool};
use serde_json::{Value, json};

use crate::support::{Process, Rig, Seen, at, outline, pass, records, secs};

pub fn refund(refunds: &Seen<()>, taking: u64) -> Tool {
    let refunds = refunds.clone();
    tool("refund").description("Refund the order").raw_schema(json!({"type": "object"})).execute_raw(move |_: Value| {
        refunds.push(());
        async move {
            pass(taking).await;
            Ok::<_, String>("refunded")
        }
    })
}

pub fn call_refund() -> Reply {
    Reply::tool_call("refund", json!({}))
}

pub fn clerk(model: &ScriptedModel, store: &Store) -> AgentBuilder {
    model.client().agent("model").name("clerk").store(store.clone()).max_retries(0)
}

pub async fn approve(store: &Store, run_id: &str) {
    let pending = store.run(run_id).await.unwrap().unwrap().pending();
    store.decide(run_id, &pending[0].id, Decision::Approve, "ada").await.unwrap();
}

#[test]
fn a_waiting_fire_counts_as_running_across_a_restart_and_goes_on_when_decided_elsewhere() {
    let (folder, refunds, waits) = (tempfile::tempdir().unwrap(), Seen::new(), Seen::new());
    let model = ScriptedModel::new([call_refund(), Reply::text("done")]);
    let register = async |rig: &Rig, prompt| {
        let agent = clerk(&model, rig.store()).tool(refund(&refunds, 0).requires_approval()).build().unwrap();
        agent.every(secs(60)).name("refunds").on_waiting(waits.callback()).invoke(prompt).await.unwrap()
    };
    let first = Process::start(folder.path(), 0);
    first.run(async |rig| {
        register(rig, "Refund order 7.").await;
        pass(61).await;
    });
    first.kill();
    Process::start(folder.path(), 100).run(async |rig| {
        let job = register(rig, "Another prompt since the deploy.").await;
        pass(25).await;
        assert_eq!(outline(&job).await, [(60, Waiting, 1), (120, SkippedOverlap, 1)]);
        approve(Rig::on_file(folder.path(), 125).await.store(), &waits.all()[0].fire_id).await;
        pass(1).await;
        assert_eq!(outline(&job).await[0], (60, Succeeded, 1));
    });
    assert_eq!((refunds.all().len(), waits.all().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_waiting_fire_ends_when_its_run_expires_is_cancelled_or_is_replaced() {
    let (rig, model) = (Rig::new(), ScriptedModel::from_fn(|_| call_refund()));
    let agent = clerk(&model, rig.store()).tool(refund(&Seen::new(), 0).requires_approval()).approval_timeout(secs(50));
    let job = agent.build().unwrap().every(secs(100)).overlap(Overlap::Replace).invoke("Go.").await.unwrap();
    pass(201).await;
    rig.store().cancel(&records(&job).await[1].fire_id).await.unwrap();
    pass(100).await;
    job.trigger_now().await.unwrap();
    pass(1).await;
    assert_eq!(outline(&job).await, [(100, Failed, 1), (200, Cancelled, 1), (300, Cancelled, 1), (301, Waiting, 1)]);
    let records = records(&job).await;
    assert_eq!(records[0].error.as_ref().unwrap().code, ErrorCode::Timeout);
    assert_eq!(rig.store().run_summary(&records[2].fire_id).await.unwrap().unwrap().status, StoredStatus::Cancelled);
}

#[test]
fn a_deploy_hands_a_fire_over_and_its_tool_never_runs_twice() {
    // With too short a grace the tool's outcome is unknown, so the fire waits for a person.
    for (grace, status) in [(30, Succeeded), (2, Waiting)] {
        let (folder, refunds) = (tempfile::tempdir().unwrap(), Seen::new());
        let model = ScriptedModel::new([call_refund(), Reply::text("done")]).allow_unused();
        let register = async |rig: &Rig| {
            let agent = clerk(&model, rig.store()).tool(refund(&refunds, 10)).build().unwrap();
            (agent.at(at(1)).name("refunds").invoke("Go.").await.unwrap(), agent)
        };
        Process::start(folder.path(), 0).run(async |rig| {
            let (job, agent) = register(rig).await;
            pass(2).await;
            agent.scheduler().unwrap().shutdown(secs(grace)).await;
            pass(1).await;
            assert_eq!((outline(&job).await, model.request_count()), (vec![(1, Running, 1)], 1));
        });
        Process::start(folder.path(), 13).run(async |rig| {
            let (job, _) = register(rig).await;
            pass(1).await;
            assert_eq!((outline(&job).await, refunds.all().len()), (vec![(1, status, 1)], 1));
        });
    }
}

#[tokio::test(start_paused = true)]
async fn the_agents_token_stops_the_job_and_cancels_its_fire() {
    let (rig, model, token) = (Rig::new(), ScriptedModel::new([Reply::hang()]), CancellationToken::new());
    let agent = clerk(&model, rig.store()).cancellation_token(token.clone()).build().unwrap();
    let job = agent.every(secs(10)).invoke("Go.").await.unwrap();
    pass(12).await;
    token.cancel();
    job.wait().await;
    assert_eq!((outline(&job).await, rig.now()), (vec![(10, Cancelled, 1)], 12));
    assert_eq!(agent.every(secs(10)).invoke("Go.").await.unwrap_err().code, ErrorCode::Cancelled);
}

#[tokio::test]
async fn each_client_has_its_own_scheduler_and_an_agent_keeps_to_its_store() {
    let (rig, model) = (Rig::new(), ScriptedModel::new([Reply::text("ok")]));
    let client = model.client();
    let job =
        client.agent("model").build().unwrap().at(jiff::Timestamp::now()).name("now").invoke("Go.").await.unwrap();
    job.wait().await;
    assert_eq!(records(&job).await[0].output_text(), Some("ok"));
    assert_eq!((client.scheduler().unwrap().jobs().len(), model.client().scheduler().unwrap().jobs().len()), (1, 0));

    let elsewhere = clerk(&model, &Store::in_memory().unwrap()).build().unwrap();
    let error = elsewhere.every(secs(1)).scheduler(&rig.scheduler).invoke("Go.").await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Configuration);
}

#[test]
fn a_retry_that_is_taken_over_after_the_next_slot_agrees_with_its_run() {
    for (overlap, run_finished, fire_status, run_status) in [
        (Overlap::Skip, false, Failed, StoredStatus::Failed),
        (Overlap::Skip, true, Succeeded, StoredStatus::Succeeded),
        (Overlap::Replace, false, Cancelled, StoredStatus::Cancelled),
        (Overlap::Replace, true, Succeeded, StoredStatus::Succeeded),
    ] {
        let (folder, id) = (tempfile::tempdir().unwrap(), format!("sync@{}", at(100)));
        let register = async |rig: &Rig, model: &ScriptedModel| {
            let job = clerk(model, rig.store()).build().unwrap().every(secs(100)).name("sync").overlap(overlap);
            let retry = Retry::builder().max_attempts(3).build().unwrap();
            job.misfire(Misfire::Skip).retry(retry).invoke("Go.").await.unwrap()
        };
        let first = Process::start(folder.path(), 0);
        first.run(async |rig| {
            let job = register(rig, &ScriptedModel::new([Reply::status(503), Reply::hang()])).await;
            pass(110).await;
            assert_eq!(records(&job).await[0].attempt, 2);
        });
        first.kill();
        if run_finished {
            // Leaves the store as a crash between the run's last commit and the fire's would.
            Process::start(folder.path(), 150).run(async |rig| {
                let model = ScriptedModel::new([Reply::text("done")]);
                clerk(&model, rig.store()).build().unwrap().resume(&id).await.unwrap();
            });
        }
        if overlap == Overlap::Replace {
            Process::start(folder.path(), 170).run(async |rig| rig.store().trigger_job("sync").await.unwrap());
        }
        Process::start(folder.path(), 240).run(async |rig| {
            let model = ScriptedModel::from_fn(|_| Reply::text("manual"));
            let job = register(rig, &model).await;
            pass(2).await;
            let (record, run) = (records(&job).await.remove(0), rig.store().run_summary(&id).await.unwrap().unwrap());
            assert_eq!((record.status, run.status), (fire_status, run_status), "{overlap:?}: {record:?}");
            assert_eq!(record.output_text(), run_finished.then_some("done"));
            assert_eq!(record.error.is_some_and(|it| it.code == ErrorCode::Timeout), fire_status == Failed);
            assert_eq!(model.request_count(), usize::from(overlap == Overlap::Replace));
        });
    }
}
