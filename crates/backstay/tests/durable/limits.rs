//! What the file holds, how large it gets, and what happens when it can grow no more.

use backstay::testing::{Reply, ScriptedModel};
use backstay::{ErrorCode, ToolError, tool};
use serde_json::{Value, json};

use crate::shop::Shop;

#[tokio::test]
async fn a_run_of_200_steps_takes_at_most_twice_the_size_of_its_messages() {
    let text = |seed: usize| (0..128).map(|word| format!("{:07} ", seed * 131 + word)).collect::<String>();
    let step = |n| Reply::text(text(n)).and_tool_call("read", json!({"page": n}));
    let shop = Shop::with(ScriptedModel::new((1..200).map(step).chain([Reply::text(text(200))])).without_recording());
    shop.open().await.close().await;
    let empty = shop.path().metadata().unwrap().len();

    let store = shop.open().await;
    let read = tool("read").execute_raw(move |_: Value| async move { Ok::<_, ToolError>(text(0)) });
    let run = shop.agent(&store, read).max_steps(200).build().unwrap().run(text(0)).await.unwrap();
    assert_eq!(run.transcript.len(), 400);
    drop(store);
    crate::shop::until(async || !shop.path().with_extension("db-wal").exists()).await;

    let grown = shop.path().metadata().unwrap().len() - empty;
    println!("{grown} bytes for {} of text", 400 * 1024);
    assert!((400 * 1024..=2 * 400 * 1024).contains(&grown), "{grown} bytes");
}

#[tokio::test]
async fn no_tool_starts_whose_start_could_not_be_committed() {
    let reply = Reply::text("x".repeat(2_000_000)).and_tool_call("refund", json!({"id": 7}));
    let shop = Shop::with(ScriptedModel::new([reply.clone(), reply, Reply::text("done")]));
    let full = shop.builder().max_size(1_000_000).open(shop.path()).await.unwrap();
    let error = shop.agent(&full, shop.refund()).build().unwrap().start("go").id("r").await.unwrap_err();
    assert_eq!((error.code, shop.refunds().len()), (ErrorCode::Storage, 0));
    assert!(error.partial_run().is_none());

    let roomy = shop.open().await;
    assert_eq!(shop.agent(&roomy, shop.refund()).build().unwrap().resume("r").await.unwrap().output_text, "done");
    assert_eq!(shop.refunds().len(), 1);
}

#[tokio::test]
async fn private_data_is_asked_for_again_on_resume_and_never_stored() {
    let shop = Shop::new();
    let store = shop.open().await;
    let echo = tool("refund").depends_on_private_data("token", "token").requires_approval();
    let echo = echo.execute_raw(|arguments: Value| async move {
        assert_eq!(arguments["token"], "acme-second-secret");
        Ok::<_, ToolError>(arguments)
    });
    let agent = |version: &'static str| {
        let look_up = move |tenant: std::sync::Arc<Value>| async move {
            Ok::<_, ToolError>(format!("{}-{version}-secret", tenant.as_str().unwrap()))
        };
        shop.agent(&store, echo.clone()).private_data_from("token", look_up).build().unwrap()
    };
    let pending = crate::shop::suspended(agent("first").start("go").id("r").context("acme").outcome().await).pending();
    store.decide("r", &pending[0].id, backstay::Decision::Approve, "me").await.unwrap();
    assert_eq!(agent("second").resume("r").await.unwrap().output_text, r#"{"id":7,"token":"[redacted]"}"#);

    let files = ["db", "db-wal"].map(|suffix| std::fs::read(shop.path().with_extension(suffix)).unwrap());
    let stored = String::from_utf8_lossy(&files.concat()).into_owned();
    assert!(stored.contains("[redacted]") && !stored.contains("-secret"));
}
