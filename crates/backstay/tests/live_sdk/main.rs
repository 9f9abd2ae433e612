//! Request bodies of every kind against the request types of the official Python SDKs. `scripts/live/sdk.sh` runs it.
#![cfg(feature = "testing")]
#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing)]

mod requests;
#[path = "../wire/server.rs"]
mod server;

use std::io::{Seek, Write};
use std::process::Command;

use backstay::ChatRequest;
use backstay::call::EmbedRequest;
use backstay::providers::by_name;
use serde_json::{Value, json};
use server::{Server, http};

const PROVIDERS: [&str; 4] = ["openai", "openai-compatible", "anthropic", "google"];

/// The faults that the SDKs' types find in each body.
fn faults<'a>(bodies: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Vec<Vec<String>> {
    let mut input = tempfile::tempfile().unwrap();
    bodies.into_iter().for_each(|(kind, body)| writeln!(input, "{}", json!({"kind": kind, "body": body})).unwrap());
    input.rewind().unwrap();
    let [python, checker] = ["SDK_PYTHON", "SDK_CHECKER"].map(|name| std::env::var(name).unwrap());
    let output = Command::new(python).arg(checker).stdin(input).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// What an SDK's types lack although the server that is meant takes it.
fn known_gaps(provider: &str, case: &str) -> &'static [&'static str] {
    match (provider, case) {
        // The SDK has the types of API version 2026-10-21. backstay asks for 2023-06-01, which takes these.
        ("anthropic", "sampling") => &["body: unknown key temperature", "body: unknown key top_p"],
        _ => &[],
    }
}

#[tokio::test]
#[ignore = "needs the official Python SDKs"]
async fn every_kind_of_request_fits_the_sdks_types() {
    let mut clients = Vec::new();
    let mut replies = Vec::new();
    for provider in PROVIDERS {
        let server = Server::always(http(200, "", requests::rich_reply(provider))).await;
        let client = by_name(provider).unwrap().base_url(&server.url).api_key("key").max_retries(0).build().unwrap();
        replies.push(client.generate(ChatRequest::from_prompt(requests::model(provider), "q")).await.unwrap());
        clients.push((provider, client, server));
    }
    let mut sent = Vec::new();
    for (provider, client, server) in &clients {
        for (case, request) in requests::all(provider, &replies) {
            client.generate(request.clone()).await.unwrap();
            drop(client.stream(request).await.unwrap());
            let bodies = server.received().into_iter().rev().take(2);
            sent.extend(bodies.map(|received| (*provider, case.clone(), received.body)));
        }
        if *provider != "anthropic" {
            let mut request = EmbedRequest::new("embedder", ["one", "two"]);
            request.dimensions = Some(8);
            client.embed(request).await.unwrap_err();
            let kind = if *provider == "google" { "google-embed" } else { "openai-embed" };
            sent.push((kind, "embed".into(), server.received().pop().unwrap().body));
        }
    }
    let found = faults(sent.iter().map(|(kind, _, body)| (*kind, body)));
    assert_eq!(found.len(), sent.len());
    for ((kind, case, body), faults) in sent.iter().zip(found) {
        assert_eq!(faults, known_gaps(kind, case), "{kind}, {case}: {body}");
    }
    println!("{} bodies checked", sent.len());
}

#[test]
#[ignore = "needs the official Python SDKs"]
fn the_checker_finds_an_unknown_key_deep_in_a_body() {
    let message = |kind| json!([{"role": "user", "content": [{"type": kind, "text": "q", "bogus": 1}]}]);
    let bodies = [
        json!({"model": "m", "input": message("input_text")}),
        json!({"model": "m", "messages": message("text")}),
        json!({"model": "m", "max_tokens": 1, "messages": message("text")}),
        json!({"contents": [{"parts": [{"text": "q", "bogus": 1}]}]}),
    ];
    for faults in faults(PROVIDERS.into_iter().zip(&bodies)) {
        assert!(matches!(&faults[..], [only] if only.contains("bogus")), "{faults:?}");
    }
}
