//! A refund agent with a dependency, a secret, an approval and a budget. Its model is scripted, so it needs no key:
//!
//!     cargo run -p backstay --features testing --example refund

use backstay::agent::SuspendedRun;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Budget, Decision, Outcome, ToolContext, ToolError, tool};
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

    let agent = client
        .agent("some-model")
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

    let mut outcome = agent.start("Order 7 arrived broken.").id("ticket-1").outcome().await?;
    while let Outcome::Suspended(waiting) = outcome {
        // This text can rest in a database for days, and be resumed by another process.
        let stored = serde_json::to_string(&waiting)?;
        let mut waiting: SuspendedRun = serde_json::from_str(&stored)?;
        for pending in waiting.pending() {
            println!("approving {} {}", pending.call.name, pending.call.arguments);
            waiting.decide(&pending.id, Decision::Approve, "the example")?;
        }
        outcome = agent.resume(waiting).outcome().await?;
    }
    let run = outcome.finished()?;
    println!("{}", run.output_text);
    if let Some(cost) = run.usage_total.cost_usd {
        println!("{} steps, ${cost:.5}", run.steps);
    }
    Ok(())
}
