//! What Temporal is told, and that it replays.

use std::time::Duration;

use backstay::model::JsonObject;
use backstay::testing::Reply;
use backstay::{Decision, Error, ErrorCode, tool};
use backstay_temporal::{RunRequest, replay};
use serde_json::{Value, json};

use crate::server::{Server, eventually};
use crate::stage::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn histories_hold_no_text_or_secret_and_replay() {
    let server = Server::start().await;
    let fleet = server.fleet("backstay").await;
    let pay = tool("pay").execute(|arguments: JsonObject| async move { format!("CANARY result {arguments:?}") });
    let both = Reply::tool_call("pay", json!({"note": "CANARY argument"})).and_tool_call("find", json!({}));
    let agent = script([both, Reply::error(Error::new(ErrorCode::AuthFailed, "CANARY error")), Reply::text("CANARY")])
        .name("clerk")
        .instructions("CANARY instructions")
        .tool(pay.requires_approval().depends_on_private_data("shop", "token"))
        .tool(Calls::default().tool("find", AT_ONCE))
        .private_data("shop", "CANARY-private")
        .api_key_from(|_| async { Ok::<_, Error>("CANARY-key") });
    let job = agent.build().unwrap().every(Duration::from_secs(86_400)).name("daily").define("CANARY job").unwrap();
    let _working = Working::start(fleet.worker().job(job));

    let waiting = pending(
        fleet
            .run(RunRequest::new("clerk", "CANARY prompt with CANARY-private").id("a").context("CANARY context"))
            .await,
    );
    let edit = Decision::Edit { arguments: json!({"note": "CANARY edit with CANARY-private"}) };
    fleet.decide("a", &waiting[0].id, edit, "CANARY person").await.unwrap();
    assert!(fleet.outcome("a").await.unwrap_err().message.contains("CANARY error"));
    fleet.trigger_job("daily").await.unwrap();
    eventually("the fire is over", || async { fleet.job_history("daily", 1).await.unwrap().pop()?.output }).await;

    for (name, id) in [("run", "backstay/run/a"), ("job", "backstay/job/daily")] {
        let shown = server.cli(&["workflow", "show", "--workflow-id", id, "--output", "json"]).await.unwrap();
        let history: Value = serde_json::from_str(&shown).unwrap();
        let payloads = payloads(&history);
        assert!(payloads.contains("takeover"), "the payloads were read");
        assert!(!shown.contains("CANARY") && !payloads.contains("CANARY"), "{payloads}");
        let recorded = fleet.history(id).await.unwrap();
        replay(&recorded).await.unwrap();
        if std::env::var_os("LIVE_TEMPORAL_RECORD").is_some() {
            std::fs::write(format!("tests/replay/{name}.json"), recorded).unwrap();
        }
    }
    for shelf in std::fs::read_dir(server.folder.path().join("objects/runs")).unwrap() {
        for object in std::fs::read_dir(shelf.unwrap().path()).unwrap() {
            let text = std::fs::read_to_string(object.unwrap().path()).unwrap();
            assert!(!text.contains("CANARY-"), "no secret is in an object either: {text}");
        }
    }
}

fn payloads(value: &Value) -> String {
    match value {
        Value::Object(fields) if let Some(Value::String(data)) = fields.get("data") => {
            String::from_utf8_lossy(&base64_simd::STANDARD.decode_to_vec(data).unwrap()).into_owned()
        }
        Value::Object(fields) => fields.values().map(payloads).collect(),
        Value::Array(items) => items.iter().map(payloads).collect(),
        _ => String::new(),
    }
}
