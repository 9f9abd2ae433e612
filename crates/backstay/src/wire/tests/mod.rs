//! The codecs, on bytes alone. `tests/wire` takes them through sockets.

mod errors;
mod properties;
mod render;
mod replies;
mod requests;
mod schemas;
mod second_turns;
mod unfinished;

use std::sync::Arc;

use serde_json::Value;

use super::{Codec, Compatibility, Protocol, StreamDecoder};
use crate::call::{ChatRequestBuilder, ChatResponse, ProviderEvent, StreamEvent};
use crate::error::Result;

const PROTOCOLS: [Protocol; 4] = [Protocol::ChatCompletions, Protocol::Responses, Protocol::Messages, Protocol::Gemini];
const MODEL: &str = "model";

fn codec(protocol: Protocol) -> Arc<Codec> {
    let name = match protocol {
        Protocol::ChatCompletions => "openai-compatible",
        Protocol::Responses => "openai",
        Protocol::Messages => "anthropic",
        Protocol::Gemini => "google",
    };
    Arc::new(Codec::new(protocol, name.into(), Compatibility::default()))
}

fn whole(protocol: Protocol, body: Value) -> Result<ChatResponse> {
    codec(protocol).decode(MODEL, body.to_string().as_bytes())
}

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {}\n\n", event.as_str().map_or(event.to_string(), Into::into))).collect()
}

fn streamed(protocol: Protocol, events: &[Value]) -> Result<ChatResponse> {
    read(protocol, [sse(events).as_bytes()]).1
}

/// The events before the last, and the outcome.
fn read<'a>(protocol: Protocol, reads: impl IntoIterator<Item = &'a [u8]>) -> (Vec<StreamEvent>, Result<ChatResponse>) {
    let mut decoder = StreamDecoder::new(codec(protocol), MODEL.into());
    for mut chunk in reads {
        while !chunk.is_empty() && !decoder.is_over() {
            decoder.feed(&mut chunk);
        }
    }
    if !decoder.is_over() {
        decoder.end(None);
    }
    let mut events = Vec::new();
    loop {
        match decoder.next_event().unwrap() {
            Ok(ProviderEvent::Event(StreamEvent::Done { response })) => return (events, Ok(*response)),
            Ok(ProviderEvent::Event(event)) => events.push(event),
            Ok(_) => {}
            Err(error) => return (events, Err(error)),
        }
    }
}

fn body(codec: &Codec, request: ChatRequestBuilder) -> Result<Value> {
    Ok(serde_json::from_slice(&codec.encode(&request.build()?, false)?).unwrap())
}
