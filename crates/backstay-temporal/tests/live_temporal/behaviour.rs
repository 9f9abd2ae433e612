//! One suite for both drivers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::agent::WaitReason;
use backstay::model::{BoundSource, JsonObject, ResultStatus};
use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, Budget, Decision, ErrorCode, ToolContext, ToolError, ToolErrorPolicy, Usage, tool};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::server::{Server, eventually};
use crate::stage::*;

macro_rules! suite {
    ($($case:ident),* $(,)?) => {
        /// Runs every case at once, and names those that fail.
        async fn suite(place: impl AsyncFn(&str) -> Place) {
            let cases = [$((stringify!($case), tokio::spawn($case(place(stringify!($case)).await)))),*];
            let ends = join_all(cases.map(async |(name, case)| case.await.is_err().then_some(name))).await;
            assert_eq!(ends.into_iter().flatten().collect::<Vec<_>>(), [""; 0]);
        }
    };
}

suite![
    results_keep_their_order_and_hooks_fire_once,
    dependants_get_results_context_and_private_data,
    a_dependant_waits_only_so_long,
    fail_fast_cancels_the_other_calls,
    max_steps_ends_the_run,
    a_budget_counts_sub_agents,
    retries_are_not_multiplied_and_a_failed_run_resumes,
    the_total_bound_ends_a_hung_tool,
    a_call_that_timed_out_is_not_repeated,
    the_first_decision_wins_and_waiting_is_free,
    a_wait_for_a_person_expires,
    a_cancelled_tool_needs_a_person_at_the_resume,
    a_model_call_and_a_wait_can_be_cancelled,
    the_same_id_is_the_same_run,
    a_misfit_answer_is_repaired,
    a_failed_look_up_ends_the_run,
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "belongs with its twin, which needs Temporal"]
async fn on_the_local_driver() {
    suite(async |_| Place::Local).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn on_temporal() {
    let server = Server::start().await;
    suite(async |name| Place::Temporal(server.fleet(name).await)).await;
}

fn tokens(input: u64, output: u64) -> Usage {
    let mut usage = Usage::default();
    (usage.input_tokens, usage.output_tokens) = (Some(input), Some(output));
    usage
}

async fn results_keep_their_order_and_hooks_fire_once(place: Place) {
    let (calls, heard) = (Calls::default(), Arc::new(Mutex::new(Vec::new())));
    let hear = |heard: &Arc<Mutex<Vec<String>>>| {
        let heard = Arc::clone(heard);
        move |what: String| heard.lock().unwrap().push(what)
    };
    let (step, start, end, finish) = (hear(&heard), hear(&heard), hear(&heard), hear(&heard));
    let first = call("slow").and_tool_call("quick", json!({})).and_tool_call("absent", json!({}));
    let agent = script([first.usage(tokens(10, 2)), Reply::text("done").usage(tokens(20, 3))])
        .tools([calls.tool("slow", Duration::from_millis(500)), calls.tool("quick", AT_ONCE)])
        .on_step_finish(move |_, number, _| step(format!("step {number}")))
        .on_tool_start(move |_, call| start(format!("start {}", call.name)))
        .on_tool_finish(move |_, result| end(format!("end {}", result.name)))
        .on_run_finish(move |id, run| finish(format!("finish {id} {}", run.unwrap().output_text)));
    let stage = place.stage(agent);
    let run = answer(stage.run("go").await);

    assert_eq!((&*run.run_id, &*run.output_text, run.steps, calls.count()), (RUN, "done", 2, 2));
    assert_eq!(run.usage_total.total_tokens(), Some(35));
    let statuses: Vec<_> = results(&run.transcript).iter().map(|result| (&*result.name, result.status)).collect();
    assert_eq!(statuses, [("slow", ResultStatus::Ok), ("quick", ResultStatus::Ok), ("absent", ResultStatus::Failed)]);
    let mut heard = heard.lock().unwrap().clone();
    heard.sort();
    let expected = "end absent, end quick, end slow, finish run/1 done, start quick, start slow, step 1, step 2";
    assert_eq!(heard.join(", "), expected);
    let summary = stage.stored().await.summary;
    assert_eq!((summary.status, &*summary.title, summary.steps), (StoredStatus::Succeeded, "go", 2));
}

async fn dependants_get_results_context_and_private_data(place: Place) {
    let seen = Arc::new(Mutex::new(Value::Null));
    let tell = Arc::clone(&seen);
    let pay = tool("pay").execute(move |arguments: JsonObject, call: ToolContext| {
        *tell.lock().unwrap() = json!([arguments, call.context(), call.idempotency_key()]);
        async move { arguments["token"].clone() }
    });
    let agent = script([call("pay").and_tool_call("find", json!({})), Reply::text("paid")])
        .tool(Calls::default().tool("find", AT_ONCE))
        .tool(pay.depends_on_tool("find", "order").depends_on_private_data("shop", "token"))
        .private_data("shop", "hunter2-hunter2");
    let run = answer(place.stage(agent).run("go").await);

    let expected = json!([{"order": "find", "token": "hunter2-hunter2"}, {"tenant": "acme"}, "run/1:1:0"]);
    assert_eq!(*seen.lock().unwrap(), expected);
    assert!(!format!("{:?}", results(&run.transcript)).contains("hunter2"));
}

async fn a_dependant_waits_only_so_long(place: Place) {
    let calls = Calls::default();
    let agent = script([call("find").and_tool_call("pay", json!({}))])
        .tools([Calls::default().tool("find", NEVER), calls.tool("pay", AT_ONCE).after_tool("find")])
        .dependency_wait_timeout(Duration::from_secs(1))
        .tool_error_policy(ToolErrorPolicy::FailFast);
    let error = place.stage(agent).run("go").await.unwrap_err();
    assert_eq!((error.code, error.context.bound.unwrap().name), (ErrorCode::Timeout, Bound::DependencyWait));
    assert_eq!(calls.count(), 0);
}

async fn fail_fast_cancels_the_other_calls(place: Place) {
    let calls = Calls::default();
    let started = calls.clone();
    let broken = tool("broken").try_execute(move |_: JsonObject| {
        let started = started.clone();
        async move {
            started.reach(1).await;
            Err::<(), _>(ToolError::failed("out of stock"))
        }
    });
    let agent = script([call("hung").and_tool_call("broken", json!({}))])
        .tools([calls.tool("hung", NEVER), broken])
        .tool_error_policy(ToolErrorPolicy::FailFast);
    let error = place.stage(agent).run("go").await.unwrap_err();

    assert_eq!((error.code, error.context.tool.as_deref()), (ErrorCode::ToolExecutionFailed, Some("broken")));
    assert!(error.message.contains("out of stock"), "{error}");
    let statuses: Vec<_> = results(&error.partial_run().unwrap().transcript).iter().map(|it| it.status).collect();
    assert_eq!(statuses, [ResultStatus::Unknown, ResultStatus::Failed]);
}

async fn max_steps_ends_the_run(place: Place) {
    let calls = Calls::default();
    let agent = script([call("look"), call("look")]).tool(calls.tool("look", AT_ONCE)).max_steps(2);
    let error = place.stage(agent).run("go").await.unwrap_err();
    assert_eq!((error.code, error.partial_run().unwrap().steps, calls.count()), (ErrorCode::MaxStepsExceeded, 2, 1));
}

async fn a_budget_counts_sub_agents(place: Place) {
    let helper = script([Reply::text("helped").usage(tokens(60, 0))]).build().unwrap().as_tool("helper").unwrap();
    let ask = Reply::tool_call("helper", json!({"prompt": "help"})).usage(tokens(50, 0));
    let error = place.stage(script([ask]).tool(helper).budget(Budget::tokens(100))).run("go").await.unwrap_err();
    assert_eq!(error.code, ErrorCode::BudgetExceeded);
    assert_eq!(error.partial_run().unwrap().usage_total.total_tokens(), Some(110));
}

async fn retries_are_not_multiplied_and_a_failed_run_resumes(place: Place) {
    let (model, calls) = (ScriptedModel::new([call("pay"), Reply::status(503), Reply::status(503)]), Calls::default());
    let stage = place.stage(model.client().agent("model").tool(calls.tool("pay", AT_ONCE)).max_retries(1));
    let error = stage.run("go").await.unwrap_err();
    assert_eq!((error.code, error.status, error.retryable), (ErrorCode::ProviderServerError, Some(503), true));
    assert_eq!((error.context.attempts.len(), model.request_count()), (2, 3));
    assert_eq!(stage.run("go").await.unwrap_err().code, ErrorCode::ProviderServerError);

    model.push(Reply::text("back"));
    let (first, second) = tokio::join!(stage.resume(), stage.resume());
    assert_eq!((&*answer(first).output_text, &*answer(second).output_text), ("back", "back"));
    assert_eq!((calls.count(), model.request_count()), (1, 4));
}

async fn the_total_bound_ends_a_hung_tool(place: Place) {
    let (late, total) = (Calls::default(), Duration::from_secs(4));
    let agent = script([call("hung").and_tool_call("late", json!({}))])
        .tools([Calls::default().tool("hung", NEVER), late.tool("late", AT_ONCE)])
        .max_concurrent_tools(1)
        .total_execution_timeout(total);
    let error = place.stage(agent).run("go").await.unwrap_err();
    let bound = error.context.bound.unwrap();
    assert_eq!((error.code, bound.name, bound.value), (ErrorCode::Timeout, Bound::TotalExecution, total));
    assert_eq!((bound.source, error.context.tool.as_deref(), late.count()), (BoundSource::Agent, Some("hung"), 0));
}

async fn a_call_that_timed_out_is_not_repeated(place: Place) {
    let calls = Calls::default();
    let agent = script([call("pay"), call("pay"), Reply::text("unsure")])
        .tool(calls.tool("pay", NEVER).timeout(Duration::from_secs(1)));
    let run = answer(place.stage(agent).run("go").await);
    let statuses: Vec<_> = results(&run.transcript).iter().map(|result| result.status).collect();
    assert_eq!((statuses, calls.count()), (vec![ResultStatus::Unknown, ResultStatus::Failed], 1));
}

async fn the_first_decision_wins_and_waiting_is_free(place: Place) {
    let (calls, total) = (Calls::default(), Duration::from_secs(6));
    let both = Reply::tool_call("pay", json!({"id": 1})).and_tool_call("pay", json!({"id": 2}));
    let agent = script([both, Reply::text("done")]).tool(calls.tool("pay", AT_ONCE).requires_approval());
    let stage = place.stage(agent.total_execution_timeout(total));
    let waiting = pending(stage.run("go").await);
    assert_eq!(waiting.iter().map(|call| call.reason).collect::<Vec<_>>(), [WaitReason::Approval; 2]);
    assert_eq!(stage.stored().await.summary.status, StoredStatus::Waiting);
    tokio::time::sleep(total).await;

    let decisions = (0..4).map(|n| stage.decide(&waiting[0], Decision::Deny { reason: format!("reason {n}") }));
    let verdicts = join_all(decisions).await;
    let winners: Vec<_> = (0..4).filter(|&n| verdicts[n].is_ok()).collect();
    assert_eq!(winners.len(), 1, "{verdicts:?}");
    assert!(verdicts.iter().filter_map(|it| it.as_ref().err()).all(|error| error.code == ErrorCode::InvalidRequest));
    assert_eq!((pending(stage.resume().await), calls.count()), (waiting[1..].to_vec(), 0));

    stage.decide(&waiting[1], Decision::Approve).await.unwrap();
    let run = answer(stage.resume().await);
    assert!(results(&run.transcript)[0].content.contains(&format!("reason {}", winners[0])));
    assert_eq!((&*results(&run.transcript)[1].content, calls.count()), ("pay", 1));
    assert_eq!(stage.decide(&waiting[1], Decision::Approve).await.unwrap_err().code, ErrorCode::InvalidRequest);
}

async fn a_wait_for_a_person_expires(place: Place) {
    let calls = Calls::default();
    let agent = script([call("pay")]).tool(calls.tool("pay", AT_ONCE).requires_approval());
    let stage = place.stage(agent.approval_timeout(Duration::from_secs(1)));
    let error = eventually("it expired", || async { stage.run("go").await.err() }).await;
    assert_eq!(
        (error.code, error.context.bound.unwrap().name, calls.count()),
        (ErrorCode::Timeout, Bound::Approval, 0)
    );
}

async fn a_cancelled_tool_needs_a_person_at_the_resume(place: Place) {
    let calls = Calls::default();
    let stage = place.stage(script([call("pay"), Reply::text("done")]).tool(calls.tool("pay", NEVER)));
    let cancel = async {
        calls.reach(1).await;
        stage.cancel().await.unwrap();
    };
    assert_eq!(tokio::join!(stage.run("go"), cancel).0.unwrap_err().code, ErrorCode::Cancelled);
    assert_eq!(stage.stored().await.summary.status, StoredStatus::Cancelled);
    assert_eq!(stage.cancel().await.unwrap_err().code, ErrorCode::InvalidRequest);

    let waiting = pending(stage.resume().await);
    assert_eq!(waiting[0].reason, WaitReason::UnknownOutcome);
    stage.decide(&waiting[0], Decision::Supply { result: json!("it went through") }).await.unwrap();
    let run = answer(stage.resume().await);
    assert_eq!((&*results(&run.transcript)[0].content, calls.count()), ("it went through", 1));
}

async fn a_model_call_and_a_wait_can_be_cancelled(place: Place) {
    let model = ScriptedModel::new([Reply::hang(), call("pay")]);
    let stage =
        place.stage(model.client().agent("model").tool(Calls::default().tool("pay", AT_ONCE).requires_approval()));
    let cancel = async {
        eventually("the model was asked", || async { (model.request_count() > 0).then_some(()) }).await;
        stage.cancel().await.unwrap();
    };
    assert_eq!(tokio::join!(stage.run("go"), cancel).0.unwrap_err().code, ErrorCode::Cancelled);

    let waiting = pending(stage.resume().await);
    stage.cancel().await.unwrap();
    let is_cancelled = || async { (stage.stored().await.summary.status == StoredStatus::Cancelled).then_some(()) };
    eventually("it was cancelled", is_cancelled).await;
    assert_eq!(stage.decide(&waiting[0], Decision::Approve).await.unwrap_err().code, ErrorCode::InvalidRequest);
}

async fn the_same_id_is_the_same_run(place: Place) {
    let model = ScriptedModel::new([Reply::text("once").after(Duration::from_millis(300))]);
    let stage = place.stage(model.client().agent("model"));
    let (first, second) = tokio::join!(stage.run("go"), stage.run("go"));
    let first = answer(first);
    assert_eq!((&first, &first, model.request_count()), (&answer(second), &answer(stage.run("go").await), 1));
    assert_eq!(stage.run("something else").await.unwrap_err().code, ErrorCode::InvalidRequest);
}

async fn a_misfit_answer_is_repaired(place: Place) {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let agent = script([Reply::text(r#"{"n": "seven"}"#), Reply::text(r#"{"n": 7}"#)]).output_schema(schema);
    let run = answer(place.stage(agent).run("go").await);
    assert_eq!((run.object, run.steps), (Some(json!({"n": 7})), 2));
}

async fn a_failed_look_up_ends_the_run(place: Place) {
    let model = ScriptedModel::new([]);
    let vault = |_| async { Err::<String, _>(std::io::Error::other("the vault is sealed")) };
    let error =
        place.stage(model.client().agent("model").private_data_from("shop", vault)).run("go").await.unwrap_err();
    assert!(format!("{error:?}").contains("the vault is sealed"), "{error:?}");
    assert_eq!(model.request_count(), 0);
}
