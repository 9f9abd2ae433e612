//! A browser whose requests reach different replicas.

use backstay::Store;
use backstay::testing::{Reply, ScriptedModel};
use backstay::web::Chat;
use serde_json::json;

use crate::app::{events, find_order, serve};
use crate::browser::{Browser, HTTP, answer, get};
use crate::servers::{fresh_database, server};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_chat_goes_on_whichever_replica_gets_its_next_message() {
    let url = fresh_database(&server("PGBOUNCER"), "chat").await;
    let model =
        ScriptedModel::new([Reply::tool_call("find_order", json!({"id": 7})), Reply::text("$42"), Reply::text("Bye")]);
    let mut replicas = Vec::new();
    for _ in 0..2 {
        let store = Store::open(&url).await.unwrap();
        let agent = model.client().agent("m").name("shop").tool(find_order()).store(store.clone()).build().unwrap();
        replicas.push(serve(events(&store).chat(Chat::new(agent))).await + "/chat/shop");
    }

    for (replica, text) in replicas.iter().zip(["Order 7?", "Thanks"]) {
        let message =
            json!({ "id": text.len().to_string(), "role": "user", "parts": [{ "type": "text", "text": text }] });
        let request = HTTP.post(replica).header("x-user", "ada").header("content-type", "application/json");
        Browser::open(request.body(json!({ "id": "c", "message": message }).to_string())).await.rest().await;
    }
    let asked: Vec<_> = model.requests()[2].messages().iter().map(|message| message.text()).collect();
    assert_eq!(asked, ["Order 7?", "", "", "$42", "Thanks"]);
    let (status, history) = answer(get(format!("{}/c/messages", replicas[0]), "ada")).await;
    assert!(status == 200 && history.to_string().contains("Bye"), "{history}");
}
