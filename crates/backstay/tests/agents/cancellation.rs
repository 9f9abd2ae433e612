use std::future::pending;
use std::sync::Arc;

use backstay::agent::Run;
use backstay::model::ResultStatus;
use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::{AgentEvent, CancellationToken, Error, ErrorCode, ToolContext, tool};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Stop {
    CancelFuture,
    CancelStream,
    DropFuture,
    DropStream,
}

const STOPS: [Stop; 4] = [Stop::CancelFuture, Stop::CancelStream, Stop::DropFuture, Stop::DropStream];

/// Stops `run` at `moment`. A cancelled run gives its error.
async fn stop(how: Stop, run: Run, moment: impl Future<Output = ()>) -> Option<Error> {
    let token = CancellationToken::new();
    let run = run.cancellation_token(token.clone());
    let mut running = Box::pin(async move {
        if matches!(how, Stop::CancelFuture | Stop::DropFuture) {
            return run.await.unwrap_err();
        }
        let mut events = run.stream();
        loop {
            if let Err(error) = events.next().await.unwrap() {
                return error;
            }
        }
    });
    tokio::select! {
        biased;
        () = moment => {}
        error = &mut running => panic!("it ended by itself: {error}"),
    }
    if matches!(how, Stop::DropFuture | Stop::DropStream) {
        return None;
    }
    token.cancel();
    let error = running.await;
    assert_eq!(error.code, ErrorCode::Cancelled, "{how:?}");
    Some(error)
}

async fn assert_no_task_left() {
    sleep(std::time::Duration::from_millis(1)).await;
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_wait_in_a_tool_ends_and_a_queued_call_never_starts() {
    for how in STOPS {
        let (held, queued) = (Arc::new(()), Seen::default());
        let weak = Arc::downgrade(&held);
        let hang = tool("hang").execute(move |(): ()| {
            let held = weak.upgrade();
            async move { pending::<bool>().await && held.is_some() }
        });
        let agent = ScriptedModel::new([call("hang").and_tool_call("next", json!({}))]).client().agent("m");
        let agent = agent.tools([hang, queued.tool("next", 0)]).max_concurrent_tools(1).build().unwrap();
        let began = Instant::now();
        let moment = async {
            sleep(secs(1)).await;
            assert_eq!(Arc::strong_count(&held), 2);
        };
        if let Some(error) = stop(how, agent.start("go"), moment).await {
            assert_eq!(statuses(&left_by(&error)), [ResultStatus::Unknown, ResultStatus::Failed]);
            assert_eq!((error.context.tool.as_deref(), began.elapsed()), (Some("hang"), secs(1)));
        }
        assert_no_task_left().await;
        assert_eq!((Arc::strong_count(&held), queued.count()), (1, 0), "{how:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_the_model_or_a_back_off_ends() {
    for how in STOPS {
        for reply in [Reply::hang(), Reply::text("half an").stall(), Reply::rate_limited(secs(30))] {
            let model = ScriptedModel::new([reply]);
            let began = Instant::now();
            stop(how, model.client().agent("m").build().unwrap().start("go"), sleep(secs(1))).await;
            assert_eq!(began.elapsed(), secs(1));
            assert_no_task_left().await;
        }
    }
}

#[tokio::test]
async fn a_model_calls_connection_closes() {
    for how in STOPS {
        for reply in [Reply::hang(), Reply::text("half an").stall()] {
            let server = Loopback::start([reply]).await;
            let agent = server.builder("anthropic").build().unwrap().agent("m").build().unwrap();
            stop(how, agent.start("go"), server.received(1)).await;
            tokio::time::timeout(secs(60), server.hung_up(1)).await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_between_steps_keeps_the_result_and_sends_nothing_more() {
    let token = CancellationToken::new();
    let agent = ScriptedModel::new([call("slow")]).client().agent("m").tool(slow("slow", 1));
    let agent = agent.cancellation_token(token.clone()).on_tool_finish(move |_, _| token.cancel()).build().unwrap();
    let error = agent.run("go").await.unwrap_err();
    assert_eq!((error.code, statuses(&left_by(&error))), (ErrorCode::Cancelled, vec![ResultStatus::Ok]));
    assert_eq!(agent.run("again").await.unwrap_err().code, ErrorCode::Cancelled);
    assert_no_task_left().await;
}

#[tokio::test(start_paused = true)]
async fn dropping_between_steps_sends_nothing_more() {
    for how in [Stop::DropFuture, Stop::DropStream] {
        // The limiter holds the second step back.
        let model = ScriptedModel::new([call("slow")]);
        let client = model.builder().requests_per_minute(1).build().unwrap();
        let between = CancellationToken::new();
        let reached = between.clone();
        let agent = client.agent("m").tool(slow("slow", 1)).on_tool_finish(move |_, _| reached.cancel());
        stop(how, agent.build().unwrap().start("go"), between.cancelled()).await;
        assert_no_task_left().await;
        sleep(secs(600)).await;
        assert_eq!(model.request_count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_agents_token_stops_a_run_that_has_its_own_and_not_the_reverse() {
    let (agents, own) = (CancellationToken::new(), CancellationToken::new());
    let model = ScriptedModel::from_fn(|_| Reply::hang());
    let agent = model.client().agent("m").cancellation_token(agents.clone()).build().unwrap();
    stop(Stop::CancelFuture, agent.start("go"), sleep(secs(1))).await;
    assert!(!agents.is_cancelled());
    let mut events = agent.start("go").cancellation_token(own.clone()).stream();
    while !matches!(events.next().await.unwrap().unwrap(), AgentEvent::StepStarted { .. }) {}
    agents.cancel();
    assert_eq!(events.next().await.unwrap().unwrap_err().code, ErrorCode::Cancelled);
    assert!(events.next().await.is_none() && !own.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_watches_its_token_gets_a_short_time_to_clean_up() {
    for how in STOPS {
        let seen = Seen::default();
        let notes = seen.clone();
        let tidy = tool("tidy").execute(move |(): (), run: ToolContext| {
            let notes = notes.clone();
            async move {
                run.cancellation_token().cancelled().await;
                sleep(secs(1)).await;
                notes.push("cleaned up");
                pending::<()>().await;
            }
        });
        let agent = ScriptedModel::new([call("tidy")]).client().agent("m").tool(tidy).build().unwrap();
        stop(how, agent.start("go"), sleep(secs(1))).await;
        assert_eq!(seen.count(), 0, "the run does not wait for it");
        sleep(secs(2)).await;
        assert_no_task_left().await;
        assert_eq!(seen.all(), ["cleaned up"]);
    }
}
