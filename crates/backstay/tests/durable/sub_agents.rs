//! What a sub-agent used counts once towards its outer run, whatever happens while that run is down.

use std::time::Duration;

use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, Decision, Store, Tool, Usage};
use serde_json::json;

use crate::shop::{Shop, status, suspended, until};

/// Each of the sub-agent's replies has 100 input tokens, and each of the outer agent's has 1.
fn shop() -> Shop {
    Shop::with(ScriptedModel::from_fn(|request| {
        let is_first = request.messages().len() == 1;
        let reply = if is_first { Reply::tool_call("refund", json!({"id": 7})) } else { Reply::text("Refunded.") };
        reply.usage(Usage::new(100, 0))
    }))
}

fn outer_agent(shop: &Shop, store: &Store) -> Agent {
    outer_agent_with(shop, store, shop.slow_refund().idempotent())
}

fn outer_agent_with(shop: &Shop, store: &Store, refund: Tool) -> Agent {
    let model = ScriptedModel::from_fn(|request| {
        let is_first = request.messages().len() == 1;
        let reply = if is_first { Reply::tool_call("delegate", json!({"prompt": "go"})) } else { Reply::text("Done.") };
        reply.usage(Usage::new(1, 0))
    });
    let inner = shop.agent(store, refund).build().unwrap();
    model
        .client()
        .agent("m")
        .name("outer")
        .store(store.clone())
        .tool(inner.as_tool("delegate").unwrap())
        .build()
        .unwrap()
}

/// Stops the process while the sub-agent's tool is running for the `times`th time.
async fn interrupt(shop: &Shop, times: usize) {
    let store = shop.open().await;
    let run = tokio::spawn(outer_agent(shop, &store).start("go").id("r").outcome());
    shop.refunds_started(times).await;
    store.shutdown(Duration::ZERO).await.unwrap();
    run.await.unwrap().unwrap_err();
}

#[tokio::test]
async fn after_two_interruptions_or_a_cancellation_of_the_sub_agent() {
    for is_cancelled in [false, true] {
        let shop = shop();
        interrupt(&shop, 1).await;
        interrupt(&shop, 2).await;
        let store = shop.open().await;
        if is_cancelled {
            store.cancel("r:1:0").await.unwrap();
        }
        shop.gate.add_permits(1);
        let run = outer_agent(&shop, &store).resume("r").await.unwrap();
        assert_eq!(run.usage_total.input_tokens, Some(202), "cancelled: {is_cancelled}");
    }
}

#[tokio::test]
async fn after_a_cancellation_of_the_outer_run_which_ends_the_sub_agent_too() {
    let shop = shop();
    interrupt(&shop, 1).await;
    let store = shop.open().await;
    store.cancel("r").await.unwrap();
    assert_eq!(store.run_summary("r").await.unwrap().unwrap().usage.input_tokens, Some(101));
    assert_eq!(status(&store, "r:1:0").await, StoredStatus::Cancelled);

    shop.gate.add_permits(1);
    assert_eq!(outer_agent(&shop, &store).resume("r").await.unwrap().usage_total.input_tokens, Some(202));
}

#[tokio::test]
async fn after_a_person_answers_for_the_sub_agent_whose_run_then_ends_with_the_outer_one() {
    let shop = shop();
    interrupt(&shop, 1).await;
    let store = shop.open().await;
    let agent = outer_agent_with(&shop, &store, shop.refund());
    let pending = suspended(agent.resume("r").outcome().await).pending();
    store.decide("r", &pending[0].id, Decision::Supply { result: json!("Refunded.") }, "ada").await.unwrap();
    assert_eq!(agent.resume("r").await.unwrap().usage_total.input_tokens, Some(102));
    until(async || status(&store, "r:1:0").await == StoredStatus::Cancelled).await;
}
