//! A chat server that fails over to a second provider, also in mid-answer, and stops the model when the browser goes.
//!
//!     OPENAI_API_KEY=... ANTHROPIC_API_KEY=... cargo run -p backstay --features web --example chat_server
//!
//! Point the AI SDK's `useChat` at `/api/chat/assistant`, with the header that it prints, or try its `curl` command.
//! For chats that all replicas share, add the `postgres` feature and set `BACKSTAY_STORE` to a `postgres://` URL.

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use backstay::providers::{anthropic, openai};
use backstay::web::{Access, Events, Grant, mount_events};
use backstay::{Budget, Store, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// An IANA time zone, such as Europe/Paris.
    zone: String,
}

async fn time_in(place: Place) -> Result<String, jiff::Error> {
    jiff::tz::TimeZone::get(&place.zone).map(|zone| zone.to_datetime(jiff::Timestamp::now()).to_string())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = openai::Client::builder()
        .timeout(Duration::from_secs(30))
        .max_retries(1)
        .fallback(anthropic::Client::from_env()?, "claude-haiku-4-5")
        .build()?;
    let store = Store::open(std::env::var("BACKSTAY_STORE").unwrap_or(".backstay/chat.db".into())).await?;
    let agent = client
        .agent("gpt-6-luna")
        .name("assistant")
        .instructions("Answer briefly.")
        .tool(tool("time_in").description("The time now in a time zone").idempotent().try_execute(time_in))
        .budget(Budget::tokens(50_000))
        .store(store.clone())
        .build()?;

    // A real app looks its own session up here. Each user's chats are their own.
    let session = format!("Bearer {}", uuid::Uuid::now_v7().simple());
    let expected = session.clone();
    let authorize = move |request: Parts, access: Access| {
        let is_signed_in = request.headers.get(AUTHORIZATION).is_some_and(|given| *given == expected);
        std::future::ready(match access {
            _ if !is_signed_in => Err(StatusCode::UNAUTHORIZED),
            Access::Chat { .. } | Access::ChatHistory { .. } => Ok(Grant::to("demo")),
            _ => Err(StatusCode::FORBIDDEN),
        })
    };
    // A disconnect cancels the turn. `Chat::new(agent).finish_after_disconnect()` would let it go on.
    let api = mount_events(Router::new(), Events::new(store, authorize).chat(agent))?;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    let question = json!([{ "type": "text", "text": "What time is it in Tokyo?" }]);
    let body = json!({ "id": "chat-1", "message": { "id": "message-1", "role": "user", "parts": question } });
    println!("curl -N http://127.0.0.1:3000/api/chat/assistant -H 'Authorization: {session}' --json '{body}'");
    Ok(axum::serve(listener, Router::new().nest("/api", api)).await?)
}
