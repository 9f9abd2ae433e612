//! What an approval predicate and an approver see, and what an edit may change.

use backstay::agent::AgentBuilder;
use backstay::testing::Reply;
use backstay::{Decision, ErrorCode, Tool, tool};
use serde_json::{Value, json};

use crate::support::*;

/// Order 7 is worth 90,000 cents, order 8 is worth 100, and order 9 is worth 70,000.
fn shop(refund: Tool, reply: Reply) -> AgentBuilder {
    let cents = |order: Value| json!({"cents": ([90_000, 100, 70_000][order["id"].as_u64().unwrap() as usize - 7])});
    let find = giving("find", cents).raw_schema(integers(&["id"]));
    let refund = refund.depends_on_tool("find", "order").depends_on_private_data("shop", "token");
    model_of([reply]).allow_unused().client().agent("m").tools([find, refund]).private_data("shop", "tok-0123456789")
}

fn large_refunds_wait(seen: &Seen) -> Tool {
    let refund = seen.tool("refund", 0).raw_schema(integers(&["id"]));
    refund.requires_approval_if(|call| call["order"]["cents"].as_u64() > Some(50_000))
}

fn find_and_refund(found: &[u32], refunded: &[u32]) -> Reply {
    let with = |tool: &'static str, ids: &[u32]| ids.iter().map(|id| (tool, json!({"id": id}))).collect::<Vec<_>>();
    calls([with("refund", refunded), with("find", found)].concat())
}

#[tokio::test]
async fn the_predicate_and_the_approver_see_what_the_tool_will_get() {
    let seen = Seen::default();
    let agent = shop(large_refunds_wait(&seen), find_and_refund(&[7, 8], &[7, 8])).build().unwrap();
    let waiting = suspended(agent.start("go")).await;
    let pending = waiting.pending();
    assert_eq!((pending.len(), seen.count()), (1, 1));
    assert_eq!(pending[0].call.arguments, json!({"id": 7, "order": {"cents": 90_000}, "token": "[redacted]"}));
    assert!(!json!(waiting).to_string().contains("tok-0123"));

    agent.resume(decided(waiting, Decision::Approve)).await.unwrap();
    assert_eq!(seen.all()[1], json!({"id": 7, "order": {"cents": 90_000}, "token": "tok-0123456789"}));
}

#[tokio::test]
async fn a_model_cannot_talk_its_way_past_the_predicate_with_a_filled_argument() {
    let reply = calls([("find", json!({"id": 7})), ("refund", json!({"id": 7, "order": {"cents": 1}}))]);
    let agent = shop(large_refunds_wait(&Seen::default()), reply).build().unwrap();
    assert_eq!(suspended(agent.start("go")).await.pending()[0].call.arguments["order"]["cents"], 90_000);
}

#[tokio::test]
async fn an_amount_that_happens_to_equal_a_secret_does_not_slip_past_the_predicate() {
    let agent = shop(large_refunds_wait(&Seen::default()), find_and_refund(&[7], &[7])).private_data("pin", "90000");
    assert_eq!(suspended(agent.build().unwrap().start("go")).await.pending().len(), 1);
}

#[tokio::test]
async fn a_predicate_can_read_the_runs_context() {
    for (plan, waits) in [("trial", true), ("paid", false)] {
        let refund = slow("refund", 0).requires_approval_when(|_, context| context["plan"] == "trial");
        let agent = model_of([call("refund")]).allow_unused().client().agent("m").tool(refund).build().unwrap();
        assert_eq!(agent.start("go").context(json!({"plan": plan})).await.is_err(), waits);
    }
}

#[tokio::test]
async fn an_edit_that_does_not_fit_is_refused_and_the_call_still_waits() {
    let seen = Seen::default();
    let agent = shop(large_refunds_wait(&seen), find_and_refund(&[7], &[7])).build().unwrap();
    let mut waiting = suspended(agent.start("go")).await;
    let pending = waiting.pending().remove(0);
    let edits = [
        (json!({"id": 7.5}), "does not fit its schema: /id"),
        (json!({}), "does not fit its schema"),
        (json!({"id": 7, "order": {"cents": 1}}), "`order` is filled in"),
    ];
    for (arguments, words) in edits {
        let error = waiting.decide(&pending.id, Decision::Edit { arguments }, "ann").unwrap_err();
        assert!(error.code == ErrorCode::InvalidRequest && error.message.contains(words), "{error}");
    }

    // A form sends back all that it showed.
    let mut arguments = pending.call.arguments;
    arguments["note"] = "checked".into();
    waiting.decide(&pending.id, Decision::Edit { arguments }, "ann").unwrap();
    let run = agent.resume(waiting).await.unwrap();
    assert_eq!(
        seen.all(),
        [json!({"id": 7, "note": "checked", "order": {"cents": 90_000}, "token": "tok-0123456789"})]
    );
    assert_eq!(results(&run.transcript)[0].edited_arguments.as_deref(), Some(&json!({"id": 7, "note": "checked"})));
}

#[tokio::test]
async fn an_edit_that_pairs_with_another_upstream_call_is_checked_again() {
    let seen = Seen::default();
    let agent = shop(large_refunds_wait(&seen), find_and_refund(&[7, 9], &[7])).build().unwrap();
    let edit = |id: u32| Decision::Edit { arguments: json!({"id": id}) };

    let waiting = suspended(agent.resume(decided(suspended(agent.start("go")).await, edit(8)))).await;
    let never_found = waiting.pending().remove(0);
    assert_eq!(never_found.call.arguments["id"], 7);
    assert!(never_found.cause.unwrap().contains("needs the result of `find`"));

    let waiting = suspended(agent.resume(decided(waiting, edit(9)))).await;
    assert_eq!((&waiting.pending()[0].call.arguments["order"]["cents"], seen.count()), (&json!(70_000), 0));
    agent.resume(decided(waiting, Decision::Approve)).await.unwrap();
    assert_eq!(seen.all()[0]["id"], 9);
}

#[tokio::test]
async fn an_edit_that_only_the_tools_type_rejects_leaves_the_call_waiting() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Block {
        #[schemars(with = "String")]
        address: std::net::IpAddr,
    }
    let block = tool("block").requires_approval().execute(|block: Block| async move { block.address.to_string() });
    let model = model_of([Reply::tool_call("block", json!({"address": "192.0.2.1"}))]);
    let agent = model.client().agent("m").tool(block).build().unwrap();
    let edit = Decision::Edit { arguments: json!({"address": "192.0.2"}) };
    let waiting = suspended(agent.resume(decided(suspended(agent.start("go")).await, edit))).await;
    assert!(waiting.pending()[0].cause.as_ref().unwrap().starts_with("the edit was refused"));
    let run = agent.resume(decided(waiting, Decision::Approve)).await.unwrap();
    assert_eq!(results(&run.transcript)[0].content, "192.0.2.1");
}
