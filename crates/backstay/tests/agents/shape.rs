//! The API as it was promised to look.

use std::time::Duration;

use backstay::model::BoundSource;
use backstay::providers::openai;
use backstay::testing::{Loopback, Reply};
use backstay::{Agent, Bound, CancellationToken, ChatRequest, ErrorCode, ToolErrorPolicy, tool};
use serde_json::{Value, json};

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct OrderId {
    id: u32,
}

async fn find_order(order: OrderId) -> Result<String, std::io::Error> {
    Ok(format!("order {} is in Lyon", order.id))
}

fn wait(_: Option<u64>) {}

fn log(error: Value) {
    panic!("{error}");
}

#[rustfmt::skip]
#[tokio::test]
#[ignore = "run by the test below, which sets its variables"]
async fn as_written() -> backstay::Result<()> {
    let token = CancellationToken::new();

    let client = openai::Client::builder()            // or openai::Client::from_env()?
        .api_key_from_env("OPENAI_API_KEY")
        .timeout(Duration::from_secs(45))
        .max_retries(2)
        .total_execution_timeout(Duration::from_secs(3600))
        .build()?;

    let request = ChatRequest::builder("some-model")  // or ChatRequest::from_prompt(model, text)
        .user("Name three rivers.")
        .cancellation_token(token.clone())            // tokio_util's CancellationToken
        .build()?;
    match client.generate(request).await {
        Ok(response) => println!("{}", response.output_text),
        Err(err) if err.code == ErrorCode::RateLimited => wait(err.retry_after_secs),
        Err(err) => log(err.to_json()),
    }

    let agent = client.agent("some-model")
        .instructions("Answer from the order book.")
        .tool(tool("find_order").description("Look an order up").try_execute(find_order))
        .max_steps(6)
        .tool_error_policy(ToolErrorPolicy::FailFast)
        .cancellation_token(token)
        .build()?;
    let answer = agent.prompt("Where is order 7?").await?;
    assert_eq!(answer, "In Lyon.");

    let alone = Agent::builder("openai", "sk-given-0123456789", "some-model").timeout(secs(90)).build()?;
    assert_eq!(alone.timeouts().get(Bound::Wire).source, BoundSource::Agent);
    assert_eq!(alone.timeouts().get(Bound::Stall).source, BoundSource::Environment);
    assert_eq!(alone.prompt("Hello").await?, "Hello.");
    Ok(())
}

#[tokio::test]
async fn a_call_and_two_agents_run_from_the_environment() {
    let find = Reply::tool_call("find_order", json!({"id": 7}));
    let server = Loopback::start([Reply::text("Rhône"), find, Reply::text("In Lyon."), Reply::text("Hello.")]).await;
    let url = server.url();
    // It has no replies, as a server on loopback is reached directly.
    let proxy = Loopback::start([]).await;
    let variables = [
        ("OPENAI_API_KEY", Loopback::KEY),
        ("OPENAI_BASE_URL", &url),
        ("BACKSTAY_STALL_TIMEOUT", "2m"),
        ("HTTP_PROXY", &proxy.url()),
        ("NO_PROXY", ""),
        ("no_proxy", ""),
    ];
    in_another_process("shape::as_written", &variables).await;
    let requests = server.requests();
    assert!(requests[2].body.to_string().contains("order 7 is in Lyon"));
    assert_eq!(requests[3].header("authorization"), Some("Bearer sk-given-0123456789"));
}

#[test]
fn an_agent_of_its_own_reports_a_bad_provider_or_key_at_build() {
    assert_eq!(Agent::builder("opneai", "key", "m").build().unwrap_err().code, ErrorCode::Configuration);
    assert_eq!(Agent::builder("anthropic", "", "m").build().unwrap_err().code, ErrorCode::AuthFailed);
}
