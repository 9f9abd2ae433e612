//! Secrets that a person types into a decision, in a process that does not know them.

use std::sync::{Arc, Mutex};

use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, Decision, Store, Tool, ToolError, tool};
use serde_json::{Value, json};

use crate::shop::{Shop, suspended};

const TOKEN: &str = "shop-token-5f1c9a";

type Calls = Arc<Mutex<Vec<Value>>>;

fn recording(name: &str, calls: &Calls, reply: fn(usize) -> Result<String, ToolError>) -> Tool {
    let calls = calls.clone();
    tool(name).execute_raw(move |arguments: Value| {
        let mut calls = calls.lock().unwrap();
        calls.push(arguments);
        std::future::ready(reply(calls.len()))
    })
}

async fn decide(store: &Store, agent: &Agent, decision: Decision) {
    let pending = suspended(agent.start("go").id("r").outcome().await).pending().remove(0);
    assert!(!json!(pending).to_string().contains(TOKEN));
    store.decide("r", &pending.id, decision, "on-call").await.unwrap();
}

/// Reads the open store's files, free space included. Closing a file would drop this process's locks on it.
async fn assert_gone(shop: &Shop, _open: Store) {
    let wal = shop.path().with_extension("db-wal");
    let read = tokio::process::Command::new("cat").args([shop.path(), wal]).output().await.unwrap();
    let file = String::from_utf8_lossy(&read.stdout);
    assert!(file.contains("on-call") && !file.contains(TOKEN));
}

#[tokio::test]
async fn a_secret_in_a_decision_leaves_the_file_when_the_run_goes_on() {
    // The long text puts the secret on a page of its own.
    for text in [TOKEN.to_owned(), format!("{0}{TOKEN}{0}", "x".repeat(50_000))] {
        let decisions = [
            Decision::Deny { reason: text.clone() },
            Decision::Supply { result: json!(text) },
            Decision::Edit { arguments: json!({"id": 7, "note": text}) },
        ];
        for decision in decisions {
            let shop = Shop::new();
            let store = shop.open().await;
            let agent =
                shop.agent(&store, shop.refund().requires_approval()).private_data("shop", TOKEN).build().unwrap();
            decide(&shop.open().await, &agent, decision).await;
            agent.resume("r").await.unwrap();
            assert_gone(&shop, store).await;
        }
    }
}

#[tokio::test]
async fn a_rerun_gets_the_edited_arguments_as_they_were_written() {
    let (shop, calls) = (Shop::new(), Calls::default());
    let store = shop.open().await;
    let lost_once = |call| if call == 1 { Err(ToolError::unknown_outcome("lost")) } else { Ok("done".to_owned()) };
    let agent = shop.agent(&store, recording("refund", &calls, lost_once).requires_approval());
    let agent =
        agent.tool_error_policy(backstay::ToolErrorPolicy::FailFast).private_data("shop", TOKEN).build().unwrap();

    let arguments = json!({"id": 7, "note": format!("use {TOKEN}")});
    decide(&store, &agent, Decision::Edit { arguments: arguments.clone() }).await;
    agent.resume("r").await.unwrap_err();
    suspended(agent.resume("r").outcome().await);
    decide(&store, &agent, Decision::Rerun).await;
    agent.resume("r").await.unwrap();

    assert_eq!(*calls.lock().unwrap(), [arguments.clone(), arguments]);
    assert_gone(&shop, store).await;
}

#[tokio::test]
async fn a_dependant_gets_a_supplied_result_whole_or_not_at_all() {
    const KEY: &str = "sk-of-the-provider-77";
    for (secret, passed_on) in [(TOKEN, vec![json!({"receipt": TOKEN})]), (KEY, vec![])] {
        let script = [Reply::tool_call("refund", json!({})), Reply::tool_call("mail", json!({})), Reply::text("done")];
        let (shop, calls) = (Shop::with(ScriptedModel::new(script)), Calls::default());
        let store = shop.open().await;
        let agent = (shop.agent(&store, shop.refund().requires_approval()))
            .tool(recording("mail", &calls, |_| Ok("sent".to_owned())).depends_on_tool("refund", "receipt"))
            .private_data("shop", TOKEN)
            .api_key_from(|_| async { Ok::<_, std::io::Error>(KEY) })
            .build()
            .unwrap();
        decide(&store, &agent, Decision::Supply { result: json!(secret) }).await;
        agent.resume("r").await.unwrap();
        assert_eq!(*calls.lock().unwrap(), passed_on);
        assert!(
            !json!(backstay::internal::store::log_of(&store.run("r").await.unwrap().unwrap()).records())
                .to_string()
                .contains(secret)
        );
    }
}
