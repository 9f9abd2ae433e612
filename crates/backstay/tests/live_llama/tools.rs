use backstay::agent::AgentEvent;
use backstay::{Agent, Client, Message, tool};
use futures_util::TryStreamExt;
use serde_json::json;

use crate::{MODEL, chat_completions, on_each_protocol};

const QUESTION: &str = "What is the weather in Paris? Use the get_weather tool.";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    city: String,
}

fn forecaster(client: Client) -> Agent {
    let weather =
        tool("get_weather").description("Get the current weather for a city").execute(|place: Place| async move {
            json!({"temperature_c": if place.city == "Paris" { 18 } else { -40 }, "conditions": "sunny"})
        });
    // llama.cpp offers keep-alive on a stream and then closes, so the next step may meet a dying connection.
    let agent = client.agent(MODEL).max_retries(1);
    agent.tool(weather).temperature(0.0).max_output_tokens(80).max_steps(3).build().unwrap()
}

/// Only the tool knows the temperature.
fn assert_answered_from_the_tool(answer: &str, transcript: &[Message]) {
    assert!(answer.contains("18"), "{transcript:#?}");
    assert_eq!(transcript.iter().flat_map(Message::tool_results).filter(|result| !result.is_error()).count(), 1);
}

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn a_tool_loop_on_chat_completions() {
    let run = forecaster(chat_completions()).run(QUESTION).await.unwrap();
    assert_answered_from_the_tool(&run.output_text, &run.transcript);
}

async fn a_streamed_tool_loop(client: Client) {
    let events: Vec<AgentEvent> = forecaster(client).stream(QUESTION).try_collect().await.unwrap();
    let Some(AgentEvent::Done { run }) = events.last() else { panic!("{events:?}") };
    assert_answered_from_the_tool(&run.output_text, &run.transcript);
}
on_each_protocol!(a_streamed_tool_loop);
