//! Calls to a provider on a socket, which writes each event by itself.

use backstay::model::{File, Part, Role};
use backstay::testing::{Loopback, Reply};
use backstay::{ChatRequest, Client, Message, StreamEvent};

use crate::inputs::{numbered_tool, text, words};
use crate::{Meter, Result, ensure};

/// A client, its server, and the answer that it always gives.
async fn connect(meter: &Meter, provider: &str, length: usize) -> Result<(Client, Loopback, String)> {
    let reply = Reply::deltas(words(length).take(length));
    let server = meter.aside(Loopback::from_fn(move |_| reply.clone())).await?.without_recording();
    Ok((server.builder(provider).build()?, server, words(length).take(length).collect()))
}

pub async fn whole(meter: &Meter, provider: &str, length: usize) -> Result<f64> {
    let ((client, _server, answer), prompt) = (connect(meter, provider, length).await?, text(0, 1_000));
    let call = async || {
        let response = client.generate(ChatRequest::from_prompt("model", &prompt)).await?;
        ensure(response.output_text == answer, "the answer is whole")
    };
    meter.time(call).await
}

pub async fn stream(meter: &Meter, provider: &str, length: usize) -> Result<f64> {
    let ((client, _server, answer), prompt) = (connect(meter, provider, length).await?, text(0, 1_000));
    let call = async || {
        let (mut events, mut heard) = (client.stream(ChatRequest::from_prompt("model", &prompt)).await?, String::new());
        while let Some(event) = events.next().await {
            if let StreamEvent::TextDelta { text } = event? {
                heard += &text;
            }
        }
        ensure(heard == answer, "the answer is whole")
    };
    meter.time(call).await
}

/// From the file's bytes to the answer, with nothing kept from the call before.
pub async fn file(meter: &Meter, provider: &str, megabytes: usize) -> Result<f64> {
    let ((client, _server, answer), mut bytes) = (connect(meter, provider, 10).await?, vec![0; megabytes * 1_000_000]);
    fastrand::Rng::with_seed(0).fill(&mut bytes);
    let call = async || {
        let message =
            Message::new(Role::User, [Part::text("Sum it up."), File::bytes("application/pdf", &bytes).into()]);
        let response = client.generate(ChatRequest::builder("model").message(message).build()?).await?;
        ensure(response.output_text == answer, "the answer is whole")
    };
    meter.time(call).await
}

/// One step of an agent that offers this many tools.
pub async fn offering(meter: &Meter, tools: usize) -> Result<f64> {
    let (client, _server, answer) = connect(meter, "openai", 10).await?;
    let agent = client.agent("model").tools((0..tools).map(numbered_tool)).build()?;
    meter.time(async || ensure(agent.prompt("Go.").await? == answer, "the answer is whole")).await
}
