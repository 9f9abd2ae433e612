//! The library's main calls, from a client to a job, written as a user writes them.

use std::time::Duration;

use backstay::CancellationToken;
use backstay::providers::openai;
use backstay::{Backoff, ChatRequest, ErrorCode, Retry, ToolErrorPolicy, tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct OrderId {
    id: u32,
}

async fn find_order(order: OrderId) -> std::io::Result<String> {
    Ok(format!("order {} has shipped", order.id))
}

fn wait(_: Option<u64>) {}
fn log(_: serde_json::Value) {}
fn alert(_: &Option<backstay::Error>) {}

#[rustfmt::skip]
async fn shape(token: CancellationToken) -> backstay::Result<String> {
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

    let job = agent.cron("0 7 * * MON-FRI")
        .tz("Europe/Paris")
        .retry(Retry::builder().max_attempts(4).backoff(Backoff::Exponential).base(Duration::from_secs(2))
            .retry_on([ErrorCode::Timeout, ErrorCode::Transport]).build()?)
        .on_error(|record| alert(&record.error))
        .invoke("List late orders.")                  // text or messages; resolves once the job is registered
        .await?;
    job.wait().await;
    Ok(answer)
}

/// Running it needs a key, so the check is that it compiles, and to a future that can be spawned.
#[test]
fn the_whole_shape_compiles() {
    fn spawnable(_: impl Future + Send + 'static) {}
    spawnable(shape(CancellationToken::new()));
}
