use backstay::model::ResultStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, Budget, CancellationToken, ErrorCode, ToolContext, tool};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

fn ask() -> Reply {
    Reply::tool_call("helper", json!({"prompt": "look it up"}))
}

fn outer(model: ScriptedModel, inner: &Agent) -> backstay::agent::AgentBuilder {
    model.client().agent("outer").tool(inner.as_tool("helper").unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_shares_the_context_and_deadline_and_its_usage_counts() {
    let look = tool("look").execute(|(): (), run: ToolContext| async move {
        json!([run.context(), run.deadline().remaining().as_secs()])
    });
    let inner = ScriptedModel::new([call("look")]).client().agent("inner").tool(look).stop_when(|_| true);
    let agent = outer(model_of([ask().after(secs(30))]), &inner.build().unwrap()).total_execution_timeout(secs(100));
    let run = agent.build().unwrap().start("go").id("r".repeat(256)).context("acme").await.unwrap();
    assert_eq!(results(&run.transcript)[0].content, r#"["acme",70]"#);
    assert_eq!(run.usage_total.total_tokens(), Some(45));
}

#[tokio::test]
async fn a_sub_agent_spends_its_callers_budget() {
    let endless = ScriptedModel::from_fn(|_| call("more"));
    let inner = endless.client().agent("inner").tool(slow("more", 0)).build().unwrap();
    let agent = outer(ScriptedModel::new([ask()]), &inner).budget(Budget::tokens(50)).build().unwrap();
    let error = agent.run("go").await.unwrap_err();
    assert_eq!((error.code, endless.request_count()), (ErrorCode::BudgetExceeded, 3));
    assert_eq!(error.partial_run().unwrap().usage_total.total_tokens(), Some(60));
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_ends_with_its_callers_token_or_deadline() {
    for (cancel_at, code, ends_at) in [(5, ErrorCode::Cancelled, 5), (20, ErrorCode::Timeout, 10)] {
        let inner = ScriptedModel::new([call("pay")]).client().agent("inner").tool(slow("pay", 500)).build().unwrap();
        let (token, began) = (CancellationToken::new(), Instant::now());
        let agent = outer(ScriptedModel::new([ask()]), &inner).cancellation_token(token.clone());
        let agent = agent.total_execution_timeout(secs(10)).build().unwrap();
        let run = async { (agent.run("go").await.unwrap_err(), began.elapsed()) };
        let ((error, took), ()) = tokio::join!(run, async {
            sleep(secs(cancel_at)).await;
            token.cancel();
        });
        assert_eq!((error.code, took, statuses(&left_by(&error))), (code, secs(ends_at), vec![ResultStatus::Unknown]));
        assert_eq!(error.partial_run().unwrap().usage_total.total_tokens(), Some(30));
        sleep(std::time::Duration::from_millis(1)).await;
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    }
}

#[tokio::test]
async fn a_sub_agent_that_failed_after_a_side_effect_is_not_run_again() {
    let seen = Seen::default();
    let inner = ScriptedModel::new([call("pay"), Reply::status(400)]).client().agent("inner").tool(seen.tool("pay", 0));
    let run = outer(model_of([ask(), ask()]), &inner.build().unwrap()).build().unwrap().run("go").await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![ResultStatus::Unknown, ResultStatus::Failed], 1));
}

#[test]
fn an_agent_that_may_wait_for_a_person_cannot_be_a_tool() {
    let inner = ScriptedModel::new([]).client().agent("inner").tool(slow("pay", 0).requires_approval());
    assert_eq!(inner.build().unwrap().as_tool("helper").unwrap_err().code, ErrorCode::Configuration);
}
