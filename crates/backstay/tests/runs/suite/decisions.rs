//! Calls that wait for a person.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::agent::WaitReason;
use backstay::model::JsonObject;
use backstay::store::StoredStatus;
use backstay::testing::Reply;
use backstay::{Bound, Decision, ErrorCode, tool};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::kit::*;
use super::stage::Backend;

pub async fn the_first_decision_wins_and_waiting_is_free(backend: Backend) {
    let (calls, total) = (Calls::default(), Duration::from_secs(6));
    let both = Reply::tool_call("pay", json!({"id": 1})).and_tool_call("pay", json!({"id": 2}));
    let agent = script([both, Reply::text("done")]).tool(calls.tool("pay", AT_ONCE).requires_approval());
    let stage = backend.stage(agent.total_execution_timeout(total));
    let waiting = pending(stage.run("go").await);
    assert_eq!(waiting.iter().map(|call| call.reason).collect::<Vec<_>>(), [WaitReason::Approval; 2]);
    assert_eq!(stage.stored().await.summary.status, StoredStatus::Waiting);
    tokio::time::sleep(total).await;

    let decisions = (0..4).map(|n| stage.decide(&waiting[0], Decision::Deny { reason: format!("reason {n}") }));
    let verdicts = join_all(decisions).await;
    let winners: Vec<_> = (0..4).filter(|&n| verdicts[n].is_ok()).collect();
    assert_eq!(winners.len(), 1, "{verdicts:?}");
    assert!(verdicts.iter().filter_map(|it| it.as_ref().err()).all(|error| error.is_conflict()));
    assert_eq!((pending(stage.resume().await), calls.count()), (waiting[1..].to_vec(), 0));

    stage.decide(&waiting[1], Decision::Approve).await.unwrap();
    let run = answer(stage.resume().await);
    assert!(results(&run.transcript)[0].content.contains(&format!("reason {}", winners[0])));
    assert_eq!((&*results(&run.transcript)[1].content, calls.count()), ("pay", 1));
    assert!(stage.decide(&waiting[1], Decision::Approve).await.unwrap_err().is_conflict());
}

pub async fn a_wait_for_a_person_expires(backend: Backend) {
    let calls = Calls::default();
    let agent = script([call("pay")]).tool(calls.tool("pay", AT_ONCE).requires_approval());
    let stage = backend.stage(agent.approval_timeout(Duration::from_secs(1)));
    let error = eventually("it expired", || async { stage.run("go").await.err() }).await;
    assert_eq!(
        (error.code, error.context.bound.map(|bound| bound.name), calls.count()),
        (ErrorCode::Timeout, Some(Bound::Approval), 0),
        "{error:?}"
    );
}

pub async fn an_edit_runs_and_is_on_record_with_who_made_it(backend: Backend) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&heard);
    let pay = tool("pay").execute(|arguments: JsonObject| async move { format!("paid {}", arguments["id"]) });
    let agent = script([Reply::tool_call("pay", json!({"id": 7})), Reply::text("done")]).tool(pay.requires_approval());
    let stage = backend.stage(agent.on_waiting(move |_, run| sink.lock().unwrap().extend(run.pending())));
    let waiting = pending(stage.run("go").await);
    eventually("the hook heard of the wait", || async { (*heard.lock().unwrap() == waiting).then_some(()) }).await;

    let stored = stage.stored().await;
    assert!(stored.check_decision(&waiting[0].id, &Decision::Approve).is_ok());
    assert!(stored.check_decision(&waiting[0].id, &Decision::Rerun).is_err());
    stage.decide(&waiting[0], Decision::Edit { arguments: json!({"id": 8}) }).await.unwrap();
    assert!(results(&answer(stage.resume().await).transcript)[0].content.ends_with("paid 8"));

    let stored = stage.stored().await;
    let [decided] = &stored.decisions()[..] else { panic!("{:?}", stored.decisions()) };
    assert_eq!((decided.by.as_str(), &decided.call.arguments), ("ada", &json!({"id": 7})));
    let timeline = json!(stored.timeline());
    let mut kinds: Vec<_> = timeline.as_array().unwrap().iter().map(|entry| entry["type"].as_str().unwrap()).collect();
    // A driver that keeps the run open through the wait has nothing to resume.
    kinds.retain(|kind| *kind != "resumed");
    assert_eq!(kinds, ["input", "reply", "waiting", "decided", "tool_started", "tool_finished", "reply"]);
    assert_eq!(timeline[3]["decision"], json!(decided.decision));
}

pub async fn a_timed_out_call_waits_for_a_person_and_is_not_repeated(backend: Backend) {
    let calls = Calls::default();
    let agent = script([call("pay"), call("pay"), Reply::text("unsure")]);
    let stage = backend.stage(agent.tool(calls.tool("pay", NEVER).timeout(Duration::from_secs(1))));
    let waiting = pending(stage.run("go").await);
    assert_eq!(waiting[0].reason, WaitReason::UnknownOutcome);

    stage.decide(&waiting[0], Decision::Deny { reason: "leave it".to_owned() }).await.unwrap();
    assert_eq!((&*answer(stage.resume().await).output_text, calls.count()), ("unsure", 1));
}

pub async fn a_secret_in_a_decision_is_never_stored_and_reaches_the_tool(backend: Backend) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&seen);
    let pay = tool("pay").execute(move |arguments: JsonObject| {
        sink.lock().unwrap().push(Value::Object(arguments));
        async { "paid" }
    });
    let four = (1..4).fold(call("pay"), |reply, id| reply.and_tool_call("pay", json!({"id": id})));
    let agent = script([four, Reply::text("done")]).tool(pay.requires_approval()).secret("fixed-MARK");
    let vault =
        |context: Arc<Value>| async move { Ok::<_, String>(format!("{}-MARK", context["tenant"].as_str().unwrap())) };
    let stage = backend.stage(agent.private_data_from("shop", vault));
    let waiting = pending(stage.run("go").await);

    // The fourth call keeps the run waiting, so no driver has looked at these decisions.
    let typed = "fixed-MARK and acme-MARK";
    stage.decide(&waiting[0], Decision::Edit { arguments: json!({"note": typed}) }).await.unwrap();
    stage.decide(&waiting[1], Decision::Supply { result: json!(typed) }).await.unwrap();
    stage.decide(&waiting[2], Decision::Deny { reason: typed.to_owned() }).await.unwrap();
    let stored = format!("{:?}", stage.stored().await);
    assert!(stored.contains("[redacted] and [redacted]") && !stored.contains("MARK"), "{stored}");

    stage.decide(&waiting[3], Decision::Deny { reason: String::new() }).await.unwrap();
    assert!(!json!(answer(stage.resume().await)).to_string().contains("MARK"));
    assert_eq!(*seen.lock().unwrap(), [json!({"note": typed})]);
}

pub async fn an_approver_sees_filled_arguments_and_a_misfit_edit_is_refused(backend: Backend) {
    let calls = Calls::default();
    let pay = calls.tool("pay", AT_ONCE).raw_schema(json!({"properties": {"id": {"type": "integer"}}}));
    let pay = pay.depends_on_tool("find", "order").requires_approval_if(|call| call["order"] == "find");
    let twice = call("find").and_tool_call("pay", json!({})).and_tool_call("pay", json!({}));
    let stage =
        backend.stage(script([twice, Reply::text("done")]).tools([Calls::default().tool("find", AT_ONCE), pay]));
    let waiting = pending(stage.run("go").await);
    assert_eq!((waiting.len(), &waiting[0].call.arguments), (1, &json!({"order": "find"})));

    let refused = stage.decide(&waiting[0], Decision::Edit { arguments: json!({"id": "7"}) }).await.unwrap_err();
    assert!(refused.code == ErrorCode::InvalidRequest && !refused.is_conflict(), "{refused}");
    stage.decide(&waiting[0], Decision::Approve).await.unwrap();
    assert!(results(&answer(stage.resume().await).transcript)[2].duplicate);
    assert_eq!(calls.count(), 1);
}

pub async fn a_sub_agents_unknown_outcome_makes_the_outer_run_wait(backend: Backend) {
    let calls = Calls::default();
    let inner =
        script([call("pay"), Reply::text("paid")]).tool(calls.tool("pay", NEVER).timeout(Duration::from_secs(1)));
    let helper = inner.build().unwrap().as_tool("helper").unwrap();
    let delegate = Reply::tool_call("helper", json!({"prompt": "pay"}));
    let agent = script([delegate, call("pay"), Reply::text("unsure")]).tools([helper, calls.tool("pay", AT_ONCE)]);
    let stage = backend.stage(agent);
    let waiting = pending(stage.run("go").await);
    assert!(waiting[0].cause.as_ref().unwrap().contains("Inside it, `pay`"), "{waiting:?}");

    stage.decide(&waiting[0], Decision::Deny { reason: String::new() }).await.unwrap();
    assert_eq!((&*answer(stage.resume().await).output_text, calls.count()), ("unsure", 1));
    assert_eq!(stage.summary().await.unknown_outcomes[0].unknown_inside[0].name, "pay");
}

pub async fn a_failed_run_says_whether_it_has_acted(backend: Backend) {
    let agent = script([call("pay"), Reply::status(400)]).tool(Calls::default().tool("pay", AT_ONCE));
    assert!(backend.stage(agent).run("go").await.unwrap_err().context.acted);
}
