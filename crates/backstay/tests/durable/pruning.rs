//! What pruning takes, and what it must leave.

use std::time::Duration;

use backstay::store::RunFilter;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, Store, Tool};
use serde_json::json;

use crate::shop::{Shop, suspended};

/// Calls `clerk`, and then a `refund` that waits for approval.
fn boss(shop: &Shop, store: &Store, clerk: Tool) -> Agent {
    let calls = [Reply::tool_call("clerk", json!({"prompt": "refund 7"})), Reply::tool_call("refund", json!({}))];
    let boss = ScriptedModel::new(calls).client().agent("m").name("boss").store(store.clone());
    boss.tools([clerk, shop.refund().requires_approval()]).build().unwrap()
}

fn clerk(shop: &Shop, store: &Store, refund: Tool) -> Tool {
    shop.agent(store, refund).build().unwrap().as_tool("clerk").unwrap()
}

/// Gives the ids of the runs that are left, newest first.
async fn prune(shop: &Shop, store: &Store) -> Vec<String> {
    shop.advance(60);
    store.prune_runs(Duration::ZERO).await.unwrap();
    store.runs(RunFilter::default()).await.unwrap().into_iter().map(|run| run.run_id).collect()
}

#[tokio::test]
async fn a_sub_agents_run_goes_with_its_outer_run_and_no_other() {
    let shop = Shop::new();
    let store = shop.open().await;
    for id in ["order", "order:7"] {
        suspended(boss(&shop, &store, clerk(&shop, &store, shop.refund())).start("go").id(id).outcome().await);
    }
    store.cancel("order").await.unwrap();
    assert_eq!(prune(&shop, &store).await, ["order:7:1:0", "order:7"]);
    store.cancel("order:7").await.unwrap();
    assert!(prune(&shop, &store).await.is_empty());
}

#[tokio::test]
async fn that_holds_at_any_depth_whether_or_not_the_agent_between_has_a_store() {
    for (is_stored, count) in [(true, 3), (false, 2)] {
        let shop = Shop::new();
        let store = shop.open().await;
        let script = [Reply::tool_call("clerk", json!({"prompt": "refund 7"})), Reply::text("done")];
        let deputy = ScriptedModel::new(script).client().agent("m").name("deputy");
        let deputy = if is_stored { deputy.store(store.clone()) } else { deputy };
        let deputy = deputy.tool(clerk(&shop, &store, shop.refund())).build().unwrap().as_tool("clerk").unwrap();
        suspended(boss(&shop, &store, deputy).start("go").id("r").outcome().await);
        assert_eq!(prune(&shop, &store).await.len(), count);
        store.cancel("r").await.unwrap();
        assert!(prune(&shop, &store).await.is_empty());
    }
}

#[tokio::test]
async fn a_sub_agents_run_whose_process_died_goes_too() {
    let shop = Shop::new();
    let (dead, store) = (shop.open().await, shop.open().await);
    tokio::spawn(boss(&shop, &dead, clerk(&shop, &dead, shop.slow_refund())).start("go").id("r").outcome());
    shop.refunds_started(1).await;
    shop.free_locks();
    store.cancel("r").await.unwrap();
    assert!(prune(&shop, &store).await.is_empty());
}

#[tokio::test]
async fn an_outer_run_stays_while_a_process_drives_its_sub_agents() {
    let shop = Shop::with(ScriptedModel::new([Reply::status(401), Reply::tool_call("refund", json!({"id": 7}))]));
    let store = shop.open().await;
    suspended(boss(&shop, &store, clerk(&shop, &store, shop.refund())).start("go").id("r").outcome().await);
    store.cancel("r").await.unwrap();
    tokio::spawn(shop.agent(&store, shop.slow_refund()).build().unwrap().resume("r:1:0").outcome());
    shop.refunds_started(1).await;
    assert_eq!(prune(&shop, &store).await, ["r:1:0", "r"]);
}

#[tokio::test]
async fn a_long_conversation_is_kept_whole_until_its_latest_turn_is_old() {
    let shop = Shop::new();
    let store = shop.open().await;
    let fill = "WITH RECURSIVE turns(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM turns WHERE n < 1200)
                INSERT INTO runs (id, agent, conversation, status, managed, created_at, updated_at)
                SELECT n, 'support', 'c', 'succeeded', 0, 0, 0 FROM turns";
    rusqlite::Connection::open(shop.path()).unwrap().execute(fill, []).unwrap();
    shop.agent(&store, shop.refund()).build().unwrap().conversation("c").prompt("go").await.unwrap();
    assert_eq!(store.prune_runs(Duration::from_secs(3600)).await.unwrap(), 0);
    shop.advance(3601);
    assert_eq!(store.prune_runs(Duration::from_secs(3600)).await.unwrap(), 1201);
}
