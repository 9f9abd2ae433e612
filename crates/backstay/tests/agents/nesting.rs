use backstay::testing::{Reply, ScriptedModel};
use backstay::{Decision, ErrorCode};
use serde_json::{Value, json};

use crate::support::*;

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(0), |inner, _| json!({"a": inner}))
}

#[tokio::test]
async fn a_run_that_is_at_the_limit_everywhere_reads_back() {
    let seen = Seen::default();
    let tools = [giving("up", |_| nested(100)), seen.tool("down", 0).depends_on_tool("up", "got")];
    let model = model_of([Reply::tool_call("up", nested(100)), call("down")]);
    let agent = model.client().agent("m").tools(tools.map(|tool| tool.requires_approval())).max_result_bytes(50);
    let agent = agent.build().unwrap();
    let waiting = suspended(agent.start("go").context(nested(100))).await;
    let waiting = suspended(agent.resume(decided(waiting, Decision::Edit { arguments: nested(100) }))).await;
    agent.resume(decided(waiting, Decision::Approve)).await.unwrap();
    assert_eq!(seen.all()[0]["got"], nested(100));
}

#[tokio::test]
async fn a_deeper_context_reply_or_decision_is_refused() {
    let model = ScriptedModel::new([Reply::tool_call("pay", nested(101)), call("pay")]);
    let agent = model.client().agent("m").tool(slow("pay", 0).requires_approval()).build().unwrap();
    let context = agent.start("go").context(nested(101)).await.unwrap_err();
    let reply = agent.run("go").await.unwrap_err();
    let mut waiting = suspended(agent.start("go")).await;
    let decision = waiting.decide("1.0", Decision::Supply { result: nested(101) }, "tester").unwrap_err();
    let (request, response) = (ErrorCode::InvalidRequest, ErrorCode::InvalidResponse);
    for (error, code) in [(context, request), (reply, response), (decision, request)] {
        assert!(error.code == code && error.message.contains("more than 100 levels"), "{error}");
    }
    assert_eq!(waiting.pending().len(), 1);
}

#[tokio::test]
async fn a_deeper_result_reaches_the_model_and_fails_its_dependants() {
    for levels in [101, 200] {
        let seen = Seen::default();
        let tools = [giving("up", move |_| nested(levels)), seen.tool("down", 0).depends_on_tool("up", "got")];
        let agent = model_of([call("up"), call("down")]).client().agent("m").tools(tools).build().unwrap();
        let run = agent.run("go").await.unwrap();
        assert_eq!(results(&run.transcript)[0].content, nested(levels).to_string());
        assert!(results(&run.transcript)[1].content.contains("nested too deep") && seen.count() == 0);
    }
}
