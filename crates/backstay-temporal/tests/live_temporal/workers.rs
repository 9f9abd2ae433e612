//! Workers that stop, are missing, or lose their objects.

use std::time::Duration;

use backstay::agent::WaitReason;
use backstay::store::{RunFilter, StoredStatus};
use backstay::testing::Reply;
use backstay::{Bound, Budget, ErrorCode};
use backstay_temporal::{Fleet, Objects, RunRequest};

use crate::server::{Server, eventually};
use crate::stage::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn come_and_go() {
    let server = Server::start().await;
    tokio::join!(
        a_shutdown_lets_tools_finish_and_then_gives_them_up(&server),
        a_run_waits_for_a_worker_that_has_its_agent(&server),
        a_run_outlasts_the_loss_of_its_objects(&server),
        a_terminated_run_is_not_resumed(&server),
        a_worker_with_other_objects_is_named_as_the_cause(&server),
    );
}

async fn a_shutdown_lets_tools_finish_and_then_gives_them_up(server: &Server) {
    let (fleet, calls) = (server.fleet("deploy").await, Calls::default());
    let tools = [calls.tool("brief", Duration::from_secs(2)), calls.tool("hung", NEVER)];
    let agent = script([call("brief"), call("hung")]).name("agent").tools(tools).build().unwrap();
    let worker = |grace| Working::start(fleet.worker().agent(agent.clone()).grace(grace));
    let first = worker(Duration::from_secs(120));
    fleet.start(&RunRequest::new("agent", "go").id("a")).await.unwrap();
    calls.reach(1).await;
    first.stop().await;

    let second = worker(Duration::ZERO);
    calls.reach(2).await;
    second.stop().await;

    let _third = worker(Duration::ZERO);
    let waiting = pending(fleet.outcome("a").await);
    assert_eq!((&*waiting[0].call.name, waiting[0].reason, calls.count()), ("hung", WaitReason::UnknownOutcome, 2));
}

async fn a_run_waits_for_a_worker_that_has_its_agent(server: &Server) {
    let fleet = server.fleet("late").await;
    let hasty = server.builder("late").patience(Duration::from_secs(1)).connect().await.unwrap();
    let error = hasty.run(RunRequest::new("agent", "go").id("a")).await.unwrap_err();
    assert!(error.code == ErrorCode::Storage && error.message.contains("no worker"), "{error}");
    assert_eq!(fleet.stored_run("a").await.unwrap().unwrap().summary.status, StoredStatus::Running);
    assert!(fleet.stored_run("b").await.unwrap().is_none());

    let other = Working::start(fleet.worker().agent(script([]).name("other").build().unwrap()));
    let error = fleet.outcome("a").await.unwrap_err();
    assert!(error.code == ErrorCode::Configuration && error.message.contains("`agent`"), "{error}");
    other.stop().await;

    let replies = [Reply::text("here"), Reply::hang()];
    let _working = Working::start(fleet.worker().agent(script(replies).name("agent").build().unwrap()));
    assert_eq!(answer(fleet.resume("a").await).output_text, "here");
    let bounded = RunRequest::new("agent", "again").id("b").bound(Bound::TotalExecution, Duration::from_secs(1));
    assert_eq!(fleet.run(bounded).await.unwrap_err().context.bound.unwrap().value, Duration::from_secs(1));
    let senseless = RunRequest::new("agent", "again").id("c").budget(Budget::tokens(0));
    assert_eq!(fleet.run(senseless).await.unwrap_err().code, ErrorCode::Configuration);

    let listed = |status, before: Option<&str>| {
        let mut filter = RunFilter::default();
        (filter.status, filter.before) = (status, before.map(str::to_owned));
        async { fleet.runs(filter).await.unwrap().into_iter().map(|run| run.run_id).collect::<String>() }
    };
    eventually("all are listed", || async { (listed(Some(StoredStatus::Failed), None).await == "cb").then_some(()) })
        .await;
    assert_eq!(listed(None, Some("c")).await, "ba");
}

async fn a_run_outlasts_the_loss_of_its_objects(server: &Server) {
    let (folder, away) = (server.folder.path().join("flaky"), server.folder.path().join("away"));
    let fleet = Fleet::builder(Objects::folder(&folder).unwrap());
    let fleet = fleet.address(server.address()).task_queue("flaky").takeover_after(TAKEOVER);
    let (fleet, calls, unmounted) = (fleet.connect().await.unwrap(), Calls::default(), Calls::default());
    let (from, to, count) = (folder.clone(), away.clone(), unmounted.clone());
    // The objects go between the model's reply and the tool's start.
    let unmount = move |_: &str, step, _: &_| {
        if step == 1 {
            std::fs::rename(&from, &to).unwrap();
            count.add();
        }
    };
    let agent = script([call("pay"), Reply::text("paid")]).name("agent").tool(calls.tool("pay", AT_ONCE));
    let _working = Working::start(fleet.worker().cached_runs(0).agent(agent.on_step_finish(unmount).build().unwrap()));
    fleet.start(&RunRequest::new("agent", "go").id("a")).await.unwrap();
    unmounted.reach(1).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(calls.count(), 0);
    std::fs::rename(away, folder).unwrap();
    assert_eq!((&*answer(fleet.outcome("a").await).output_text, calls.count()), ("paid", 1));
}

async fn a_terminated_run_is_not_resumed(server: &Server) {
    let (fleet, calls) = (server.fleet("terminated").await, Calls::default());
    let agent = script([call("pay"), call("pay")]).name("agent").tool(calls.tool("pay", NEVER));
    let _working = Working::start(fleet.worker().grace(Duration::ZERO).agent(agent.build().unwrap()));
    fleet.start(&RunRequest::new("agent", "go").id("a")).await.unwrap();
    calls.reach(1).await;
    server.cli(&["workflow", "terminate", "--workflow-id", &fleet.workflow_id("a")]).await.unwrap();
    assert!(fleet.resume("a").await.unwrap_err().message.contains("terminated"));
    assert_eq!(
        (fleet.stored_run("a").await.unwrap().unwrap().summary.status, calls.count()),
        (StoredStatus::Failed, 1)
    );
}

async fn a_worker_with_other_objects_is_named_as_the_cause(server: &Server) {
    let elsewhere = Objects::folder(server.folder.path().join("elsewhere")).unwrap();
    let astray = Fleet::builder(elsewhere).address(server.address()).task_queue("astray");
    let _working = Working::start(astray.connect().await.unwrap().worker());
    let fleet = server.builder("astray").patience(Duration::from_secs(3)).connect().await.unwrap();
    let request = RunRequest::new("agent", "go");
    let is_named = || async { fleet.run(request.clone()).await.err().filter(|it| it.message.contains("same objects")) };
    assert_eq!(eventually("the cause is named", is_named).await.code, ErrorCode::Storage);
}
