//! A refund agent with a dependency, a secret, an approval and a budget. Its model is scripted, so it needs no key:
//!
//!     cargo run -p backstay --features store,testing --example refund
//!
//! To keep its run in PostgreSQL, add the `postgres` feature and set `BACKSTAY_STORE` to a `postgres://` URL.

use backstay::testing::{Reply, ScriptedModel};
use backstay::{Budget, Decision, Outcome, Store, ToolContext, ToolError, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct OrderId {
    id: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    cents: u64,
}

/// The model gives `id` alone. The runtime fills in the rest, so the model can neither set the amount nor see the token.
#[derive(Deserialize, JsonSchema)]
struct Refund {
    id: u32,
    order: Order,
    token: String,
}

async fn find_order(order: OrderId) -> Result<Order, ToolError> {
    match order.id {
        7 => Ok(Order { cents: 4200 }),
        id => Err(ToolError::failed(format!("there is no order {id}"))),
    }
}

async fn refund(Refund { id, order, token }: Refund, call: ToolContext) -> String {
    // A real tool sends the key to its payment service. The echoed token is redacted.
    format!("refunded {} cents of order {id} with {token}, as {}", order.cents, call.idempotency_key())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = ScriptedModel::new([
        Reply::tool_call("find_order", json!({"id": 7})).and_tool_call("refund", json!({"id": 7})),
        Reply::text("I have refunded $42.00 for order 7."),
    ]);
    // For a real model: `backstay::providers::anthropic::Client::from_env()?`.
    let client = model.priced(3.0, 15.0).client();

    let store = Store::open(std::env::var("BACKSTAY_STORE").unwrap_or(".backstay/refund.db".into())).await?;
    let agent = client
        .agent("some-model")
        .name("refunds")
        .store(store.clone())
        .instructions("Refund orders that arrived broken.")
        .tool(tool("find_order").description("Look an order up").idempotent().try_execute(find_order))
        .tool(
            tool("refund")
                .description("Refund an order in full")
                .depends_on_tool("find_order", "order")
                .depends_on_private_data("shop", "token")
                .requires_approval()
                .execute(refund),
        )
        .private_data("shop", "shop-token-31415926")
        .budget(Budget::usd(0.05))
        .on_tool_finish(|_, result| println!("{}: {}", result.name, result.content))
        .build()?;

    let mut outcome = agent.start("Order 7 arrived broken.").outcome().await?;
    while let Outcome::Suspended(waiting) = outcome {
        // The run can wait in the store for days. Any process can decide, and any that has the agent can resume it.
        for pending in waiting.pending() {
            println!("approving {} {}", pending.call.name, pending.call.arguments);
            store.decide(waiting.run_id(), &pending.id, Decision::Approve, "the example").await?;
        }
        outcome = agent.resume(waiting.run_id()).outcome().await?;
    }
    let run = outcome.finished()?;
    println!("{}", run.output_text);
    if let Some(cost) = run.usage_total.cost_usd {
        println!("{} steps, ${cost:.5}", run.steps);
    }
    Ok(())
}
