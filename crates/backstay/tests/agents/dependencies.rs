use backstay::agent::AgentBuilder;
use backstay::model::BoundSource;
use backstay::model::ResultStatus::{Failed, Ok as Fine};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, Decision, ErrorCode, Tool, ToolErrorPolicy, tool};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::bounds::assert_fired;
use crate::support::*;

fn order(id: &Value) -> Value {
    json!({"number": id, "cents": id.as_u64().unwrap() * 100})
}

fn find() -> Tool {
    giving("find", |arguments| order(&arguments["id"])).raw_schema(integers(&["id"]))
}

fn refund(seen: &Seen) -> Tool {
    seen.tool("refund", 0).raw_schema(integers(&["id", "order"])).depends_on_tool("find", "order")
}

fn by_id(each: &[(&str, u32)]) -> Reply {
    calls(each.iter().map(|&(name, id)| (name, json!({"id": id}))))
}

fn refunds_of(ids: &[u32]) -> Vec<Value> {
    ids.iter().map(|&id| json!({"id": id, "order": order(&id.into())})).collect()
}

fn agent(replies: impl IntoIterator<Item = Reply>) -> AgentBuilder {
    model_of(replies).client().agent("m")
}

#[tokio::test(start_paused = true)]
async fn a_diamond_takes_its_longest_path_and_waiting_holds_no_slot() {
    let seen = Seen::default();
    let tools = [
        seen.tool("join", 1).depends_on_tool("left", "l").depends_on_tool("right", "r").timeout(secs(2)),
        slow("left", 5).after_tool("top"),
        slow("right", 3).after_tool("top"),
        slow("top", 2),
    ];
    let agent = agent([calls(tools.iter().map(|tool| (tool.name(), json!({}))))]).tools(tools).max_concurrent_tools(2);
    let began = Instant::now();
    let run = agent.build().unwrap().run("go").await.unwrap();
    assert_eq!((began.elapsed(), statuses(&run.transcript)), (secs(2 + 5 + 1), vec![Fine; 4]));
    assert_eq!(seen.all(), [json!({"l": "ok", "r": "ok"})]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_upstream_fires_the_wait_and_not_the_dependants_own_bound() {
    let tools = [slow("up", 60), slow("down", 1).after_tool("up").timeout(secs(2))];
    let model = model_of([call("up").and_tool_call("down", json!({})), call("up").and_tool_call("down", json!({}))]);
    let agent = model.client().agent("m").tools(tools).dependency_wait_timeout(secs(10));
    let began = Instant::now();
    let error =
        agent.clone().tool_error_policy(ToolErrorPolicy::FailFast).build().unwrap().run("go").await.unwrap_err();
    assert_fired(&error, Bound::DependencyWait, 10, BoundSource::Agent);
    assert_eq!((began.elapsed(), error.context.tool.as_deref()), (secs(10), Some("down")));
    assert_eq!(statuses(&agent.build().unwrap().run("go").await.unwrap().transcript), [Fine, Failed]);
}

#[tokio::test]
async fn two_look_ups_and_two_refunds_each_get_their_own_order() {
    let in_one_step = vec![by_id(&[("refund", 8), ("find", 7), ("refund", 7), ("find", 8)])];
    let in_two = vec![by_id(&[("find", 7), ("find", 8)]), by_id(&[("refund", 8), ("refund", 7)])];
    let with_id = |reply: Reply, id| reply.and_tool_call_with_id("0", "find", json!({"id": id}));
    let with_one_id = vec![[7, 8].into_iter().fold(Reply::empty(), with_id), in_two[1].clone()];
    for replies in [in_one_step, in_two, with_one_id] {
        let seen = Seen::default();
        agent(replies).tools([find(), refund(&seen)]).build().unwrap().run("go").await.unwrap();
        let mut made = seen.all();
        made.sort_by_key(|arguments| arguments["id"].as_u64());
        assert_eq!(made, refunds_of(&[7, 8]));
    }
}

#[tokio::test]
async fn the_model_neither_sees_nor_sets_a_filled_argument() {
    let seen = Seen::default();
    let model = model_of([by_id(&[("find", 7)]).and_tool_call("refund", json!({"id": 7, "order": {"cents": 1e6}}))]);
    model.client().agent("m").tools([find(), refund(&seen)]).build().unwrap().run("go").await.unwrap();
    assert_eq!(model.requests()[0].tools()[1].parameters, integers(&["id"]));
    assert_eq!(seen.all(), refunds_of(&[7]));
}

#[tokio::test]
async fn with_no_matching_call_the_model_is_told_what_to_call_first() {
    let seen = Seen::default();
    let agent = agent([by_id(&[("find", 8), ("refund", 7)])]).tools([find(), refund(&seen)]);
    let run = agent.build().unwrap().run("go").await.unwrap();
    assert!(results(&run.transcript)[1].content.contains(r#"First call `find` once with {"id":7}"#));
    assert_eq!(seen.count(), 0);
}

fn tickets() -> Tool {
    let issued = Seen::default();
    giving("find", move |arguments| {
        issued.push(arguments);
        issued.count().into()
    })
}

#[tokio::test]
async fn the_latest_step_wins_and_calls_that_differ_are_never_guessed_between() {
    let seen = Seen::default();
    let down = || seen.tool("down", 0).depends_on_tool("find", "found").use_latest("find");
    let replies = [call("find"), call("find"), call("down")];
    agent(replies).tools([tickets(), down()]).build().unwrap().run("go").await.unwrap();
    assert_eq!(seen.all(), [json!({"found": 2})]);

    let reply = by_id(&[("find", 7), ("find", 8)]).and_tool_call("down", json!({}));
    let run = agent([reply]).tools([find(), down()]).build().unwrap().run("go").await.unwrap();
    assert!(results(&run.transcript)[2].content.contains("several different calls"));
}

#[tokio::test]
async fn arguments_of_different_names_can_pair() {
    let seen = Seen::default();
    let ship = seen.tool("ship", 0).raw_schema(integers(&["n"])).depends_on_tool("find", "order");
    let agent = agent([by_id(&[("find", 7), ("find", 8)]).and_tool_call("ship", json!({"n": 7}))]);
    agent.tools([find(), ship.pair_arguments("find", "n", "id")]).build().unwrap().run("go").await.unwrap();
    assert_eq!(seen.all()[0]["order"], order(&7.into()));
}

#[tokio::test]
async fn a_failed_upstream_fails_its_dependants_now_and_later() {
    let seen = Seen::default();
    let tools = [failing("a"), seen.tool("b", 0).after_tool("a"), seen.tool("c", 0).after_tool("b")];
    let agent = agent([calls(["c", "b", "a"].map(|name| (name, json!({})))), call("b")]).tools(tools);
    let run = agent.build().unwrap().run("go").await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![Failed; 4], 0));
}

#[tokio::test]
async fn a_result_arrives_whole_and_right_also_after_a_resume() {
    const TOKEN: &str = "to\"ken/é-1234";
    let long = "é".repeat(500);
    let values = [
        json!("7"),
        json!("plain words"),
        json!(""),
        json!(null),
        json!("[".repeat(200) + &"]".repeat(200)),
        json!({"long": long, "ratio": 0.1 + 0.2, "tiny": 1.575464701838822e-177, "big": u64::MAX}),
        json!(TOKEN),
        json!({TOKEN: [json!({"t": TOKEN}).to_string(), "?t=to%22ken%2F%C3%A9-1234", 4711, "[redacted]"], "z": long}),
    ];
    for value in values {
        let (seen, given) = (Seen::default(), value.clone());
        let down = seen.tool("down", 0).depends_on_tool("up", "got").requires_approval();
        let agent = agent([call("up"), call("down")]).tools([giving("up", move |_| given.clone()), down]);
        let agent = agent.private_data("t", TOKEN).private_data("pin", "4711").max_result_bytes(100).build().unwrap();
        let waiting = suspended(agent.start("go")).await;
        assert!(!serde_json::to_string(&waiting).unwrap().contains("-1234"));
        agent.resume(decided(waiting, Decision::Approve)).await.unwrap();
        assert_eq!(seen.all(), [json!({"got": value})]);
    }
}

#[tokio::test]
async fn an_edited_call_feeds_the_dependant_that_matches_the_edit() {
    let seen = Seen::default();
    let replies = [by_id(&[("find", 7), ("refund", 7)]), Reply::status(400), by_id(&[("refund", 8)])];
    let agent = agent(replies).tools([find().requires_approval(), refund(&seen)]).build().unwrap();
    let edited = decided(suspended(agent.start("go")).await, Decision::Edit { arguments: json!({"id": 8}) });
    let run = agent.run_messages(left_by(&agent.resume(edited).await.unwrap_err())).await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.all()), (vec![Fine, Failed, Fine], refunds_of(&[8])));
}

#[tokio::test]
async fn a_transcript_alone_never_passes_on_a_cut_or_redacted_result() {
    for (result, words) in [("x".repeat(200), "was cut"), ("a private value".into(), "held a secret")] {
        let seen = Seen::default();
        let tools = [giving("up", move |_| result.clone().into()), seen.tool("down", 0).depends_on_tool("up", "got")];
        let agent = agent([call("up"), Reply::status(400), call("down")]).tools(tools).max_result_bytes(100);
        let agent = agent.private_data("t", "a private value").build().unwrap();
        let run = agent.run_messages(left_by(&agent.run("go").await.unwrap_err())).await.unwrap();
        assert!(results(&run.transcript)[1].content.contains(words) && seen.count() == 0, "{run:#?}");
    }
}

#[test]
fn build_rejects_what_could_only_be_guessed() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Refund {
        order: Value,
    }
    let typed = tool("a").execute(|refund: Refund| async move { refund.order });
    let cases = [
        (vec![slow("a", 0).after_tool("b"), slow("b", 0).after_tool("a")], "cycle: a, b"),
        (vec![slow("a", 0).after_tool("a")], "cycle: a"),
        (vec![slow("a", 0).after_tool("nothing")], "depends on `nothing`"),
        (vec![slow("a", 0).raw_schema(integers(&["n"])).after_tool("find")], "`use_latest`"),
        (vec![slow("a", 0).after_tool("find").pair_arguments("find", "n", "id")], "is no argument"),
        (vec![typed.depends_on_tool("find", "ordr").use_latest("find")], "no field `ordr`"),
    ];
    for (tools, words) in cases {
        let error = ScriptedModel::new([]).client().agent("m").tool(find()).tools(tools).build().unwrap_err();
        assert!(error.code == ErrorCode::Configuration && error.message.contains(words), "{error}");
    }
}
