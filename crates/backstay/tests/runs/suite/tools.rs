//! Tool calls: their order, their dependencies and their failures.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::model::{JsonObject, ResultStatus};
use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, ErrorCode, ToolContext, ToolError, ToolErrorPolicy, tool};
use serde_json::{Value, json};

use super::kit::*;
use super::stage::{Backend, RUN};

pub async fn results_keep_their_order_and_hooks_fire_once(backend: Backend) {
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
    let stage = backend.stage(agent);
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

pub async fn dependants_get_results_context_and_private_data(backend: Backend) {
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
    let run = answer(backend.stage(agent).run("go").await);

    let expected = json!([{"order": "find", "token": "hunter2-hunter2"}, {"tenant": "acme"}, "run/1:1:0"]);
    assert_eq!(*seen.lock().unwrap(), expected);
    assert!(!format!("{:?}", results(&run.transcript)).contains("hunter2"));
}

pub async fn a_dependant_waits_only_so_long(backend: Backend) {
    let calls = Calls::default();
    let agent = script([call("find").and_tool_call("pay", json!({}))])
        .tools([Calls::default().tool("find", NEVER), calls.tool("pay", AT_ONCE).after_tool("find")])
        .dependency_wait_timeout(Duration::from_secs(1))
        .tool_error_policy(ToolErrorPolicy::FailFast);
    let error = backend.stage(agent).run("go").await.unwrap_err();
    assert_eq!((error.code, error.context.bound.unwrap().name), (ErrorCode::Timeout, Bound::DependencyWait));
    assert_eq!(calls.count(), 0);
}

pub async fn fail_fast_cancels_the_other_calls(backend: Backend) {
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
    let error = backend.stage(agent).run("go").await.unwrap_err();

    assert_eq!((error.code, error.context.tool.as_deref()), (ErrorCode::ToolExecutionFailed, Some("broken")));
    assert!(error.message.contains("out of stock"), "{error}");
    let statuses: Vec<_> = results(&error.partial_run().unwrap().transcript).iter().map(|it| it.status).collect();
    assert_eq!(statuses, [ResultStatus::Unknown, ResultStatus::Failed]);
}

pub async fn a_misfit_answer_is_repaired(backend: Backend) {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let agent = script([Reply::text(r#"{"n": "seven"}"#), Reply::text(r#"{"n": 7}"#)]).output_schema(schema);
    let run = answer(backend.stage(agent).run("go").await);
    assert_eq!((run.object, run.steps), (Some(json!({"n": 7})), 2));
}

pub async fn a_failed_look_up_ends_the_run(backend: Backend) {
    let model = ScriptedModel::new([]);
    let vault = |_| async { Err::<String, _>(std::io::Error::other("the vault is sealed")) };
    let error =
        backend.stage(model.client().agent("model").private_data_from("shop", vault)).run("go").await.unwrap_err();
    assert!(format!("{error:?}").contains("the vault is sealed"), "{error:?}");
    assert_eq!(model.request_count(), 0);
}
