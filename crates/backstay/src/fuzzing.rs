//! What the targets in `fuzz/` run. It is here because it needs private code, and it panics to report a fault.
#![allow(clippy::expect_used)]

use std::sync::Arc;

use crate::call::{ChatRequest, ChatResponse, ProviderEvent, StreamEvent};
use crate::error::{ErrorCode, Result};
use crate::model::{Message, ResultStatus, ToolResult};
use crate::wire::{Codec, Compatibility, Protocol, StreamDecoder, failure};

const PROTOCOLS: [Protocol; 4] = [Protocol::ChatCompletions, Protocol::Responses, Protocol::Messages, Protocol::Gemini];

/// The first byte picks a protocol and a decoder, and the second the size of a read. The rest is the response.
pub fn decoders(input: &[u8]) {
    let [choice, size, body @ ..] = input else { return };
    let Some(&protocol) = PROTOCOLS.get(usize::from(choice % 4)) else { return };
    let codec = Arc::new(Codec::new(protocol, "fuzz".into(), Compatibility::default()));
    match choice / 4 % 4 {
        0 => {
            let (whole, split) = (stream(&codec, body, usize::MAX), stream(&codec, body, usize::from(*size) + 1));
            assert_eq!(gist(&whole), gist(&split), "the size of the reads changed the result");
            whole.iter().for_each(|response| send_back(&codec, response));
        }
        1 => codec.decode("model", body).iter().for_each(|response| send_back(&codec, response)),
        2 => drop(codec.embeddings().and_then(|embeddings| embeddings.decode(body, usize::from(size % 4)))),
        _ => {
            let header = str::from_utf8(body).ok().filter(|_| size % 2 == 1);
            failure::from_status(400 + u16::from(*size), &|_| header, body);
        }
    }
}

fn stream(codec: &Arc<Codec>, body: &[u8], read: usize) -> Result<ChatResponse> {
    let mut decoder = StreamDecoder::new(codec.clone(), "model".into());
    for mut chunk in body.chunks(read) {
        while !chunk.is_empty() && !decoder.is_over() {
            decoder.feed(&mut chunk);
        }
    }
    if !decoder.is_over() {
        decoder.end(None);
    }
    let last = std::iter::from_fn(|| decoder.next_event()).last().expect("a stream ends with an event");
    let response = if let ProviderEvent::Event(StreamEvent::Done { response }) = last? { Some(response) } else { None };
    Ok(*response.expect("a stream ends with `Done` or an error"))
}

/// All but the ids, which may be made up.
fn gist(outcome: &Result<ChatResponse>) -> Result<String, ErrorCode> {
    let reply = outcome.as_ref().map_err(|error| error.code)?;
    let calls: Vec<_> = reply.tool_calls.iter().map(|call| (&call.name, &call.arguments)).collect();
    Ok(format!("{:?}", (&reply.output_text, &reply.reasoning_text, calls, reply.finish_reason, reply.usage)))
}

/// Whatever a server said, the request that continues from it is JSON.
fn send_back(codec: &Codec, response: &ChatResponse) {
    let results = response.tool_calls.iter().map(|call| ToolResult::new(call, ResultStatus::Ok, "done"));
    let request = ChatRequest::builder("model").user("Hello").message(response.message.clone());
    let request = request.messages(results.map(Message::tool_result)).build().expect("the request is valid");
    let body = codec.encode(&request, false).expect("a reply can be sent back");
    serde_json::from_slice::<serde::de::IgnoredAny>(&body).expect("the request is JSON");
}
