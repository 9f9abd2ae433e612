//! Browsers that follow one run as it happens.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use backstay::testing::Reply;
use backstay::tool;
use backstay::web::{Events, Grant, mount_events};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::durable::new_store;
use crate::inputs::{replying, words};
use crate::{Meter, Result, ensure};

/// They connect during a tool call, and then get an answer of 50 words, a word every 20 ms.
pub async fn browsers(meter: &Meter, browsers: usize) -> Result<f64> {
    let ((_folder, store), connected) = (new_store().await?, Arc::new(Notify::new()));
    let gate = Arc::clone(&connected);
    let wait = tool("wait").raw_schema(json!({"type": "object"})).execute_raw(move |_: Value| {
        let gate = Arc::clone(&gate);
        async move {
            gate.notified().await;
            Ok::<_, String>("all are here")
        }
    });
    let answer = Reply::deltas(words(0).take(50)).paced(Duration::from_millis(20));
    let model = replying(vec![Reply::tool_call("wait", json!({})), answer]);
    let agent = model.agent("model").name("bench").tool(wait).store(store.clone()).build()?;

    let routes = mount_events(Router::new(), Events::new(store, async |_, _| Ok(Grant::to("anyone"))))?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, http) = (listener.local_addr()?, reqwest::Client::builder().no_proxy().build()?);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let _server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));

    let follow = async || {
        let run = agent.start("Go.").with_deltas();
        let url = format!("http://{address}/runs/{}/events", run.run_id());
        let (http, connected) = (http.clone(), Arc::clone(&connected));
        let pages = meter.aside(async move {
            let streams = try_join_all((0..browsers).map(|_| http.get(&url).send())).await?;
            connected.notify_one();
            try_join_all(streams.into_iter().map(reqwest::Response::text)).await
        });
        run.await?;
        let is_live = |page: &String| page.contains("text_delta") && page.contains(r#""type":"succeeded""#);
        ensure(pages.await??.iter().all(is_live), "every browser sees words and the end")
    };
    meter.time(follow).await
}
