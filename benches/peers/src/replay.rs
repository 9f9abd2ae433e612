//! Replays pre-rendered provider responses on 127.0.0.1 and prints its port.
//! The first path segment names the workload. A request with missing content gets a 400.

use crate::data::*;
use base64::Engine;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{Request, Response, body::Frame, body::Incoming};
use memchr::memmem;
use serde_json::json;
use std::{convert::Infallible, time::Duration};

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

const HEAD: &str = r#""id":"chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG","created":1741570283,"model":"gpt-4o","system_fingerprint":"fp_fc9f1d7035""#;
const USAGE: &str = r#""usage":{"prompt_tokens":19,"completion_tokens":20,"total_tokens":39,"prompt_tokens_details":{"cached_tokens":0,"audio_tokens":0},"completion_tokens_details":{"reasoning_tokens":0,"audio_tokens":0,"accepted_prediction_tokens":0,"rejected_prediction_tokens":0}}"#;

fn chat_events<'a>(deltas: impl Iterator<Item = &'a str>) -> Vec<Bytes> {
    let event = |rest: String| Bytes::from(format!("data: {{{HEAD},\"object\":\"chat.completion.chunk\",{rest}}}\n\n"));
    let choice = |delta: &str, finish: &str| {
        event(format!(r#""choices":[{{"index":0,"delta":{delta},"logprobs":null,"finish_reason":{finish}}}]"#))
    };
    let mut v = vec![choice(r#"{"role":"assistant","content":""}"#, "null")];
    v.extend(deltas.map(|d| choice(&json!({"content": d}).to_string(), "null")));
    v.extend([choice("{}", "\"stop\""), event(format!("\"choices\":[],{USAGE}")), "data: [DONE]\n\n".into()]);
    v
}

/// No two events have the same shape for long: random padding as OpenAI adds, a clock that ticks, running usage and
/// optional fields, in changing order.
fn varied_events() -> Vec<Bytes> {
    let event = |i: usize| {
        let luck = mix(i + 99) as usize;
        let mut delta = json!({"content": varied_token(i)});
        if luck % 5 == 0 {
            delta["role"] = "assistant".into();
        }
        let choice = match luck % 3 {
            0 => format!(r#"{{"delta":{delta},"index":0,"finish_reason":null}}"#),
            _ => format!(r#"{{"index":0,"delta":{delta},"logprobs":null,"finish_reason":null}}"#),
        };
        let usage = if luck % 97 == 0 { USAGE } else { r#""usage":null"# };
        let head = HEAD.replace("1741570283", &(1_741_570_283 + i / 40).to_string());
        let padding = &format!("{:016x}", mix(i))[..(luck >> 8) % 16];
        let fields = format!(r#""service_tier":"default","choices":[{choice}],{usage},"obfuscation":"{padding}""#);
        Bytes::from(format!("data: {{{head},\"object\":\"chat.completion.chunk\",{fields}}}\n\n"))
    };
    let mut events = chat_events(std::iter::empty());
    events.splice(1..1, (0..EVENTS).map(event));
    events
}

fn anthropic_events() -> Vec<Bytes> {
    let event = |kind: &str, rest: &str| Bytes::from(format!("event: {kind}\ndata: {{\"type\":\"{kind}\"{rest}}}\n\n"));
    let mut v = vec![
        event(
            "message_start",
            r#","message":{"id":"msg_1","type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[],"stop_reason":null,"stop_sequence":null,"usage":{"input_tokens":19,"output_tokens":1}}"#,
        ),
        event("content_block_start", r#","index":0,"content_block":{"type":"text","text":""}"#),
    ];
    v.extend((0..EVENTS).map(|i| {
        event(
            "content_block_delta",
            &format!(r#","index":0,"delta":{{"type":"text_delta","text":{}}}"#, json!(token(i))),
        )
    }));
    v.extend([
        event("content_block_stop", r#","index":0"#),
        event(
            "message_delta",
            r#","delta":{"stop_reason":"end_turn","stop_sequence":null},"usage":{"output_tokens":20}"#,
        ),
        event("message_stop", ""),
    ]);
    v
}

/// 16 KB is the size of a full TLS record and of a default HTTP/2 frame.
fn in_16k(events: &[Bytes]) -> Vec<Bytes> {
    events.concat().chunks(16 * 1024).map(Bytes::copy_from_slice).collect()
}

fn completion(message: serde_json::Value, finish: &str) -> Bytes {
    format!(r#"{{{HEAD},"object":"chat.completion","choices":[{{"index":0,"message":{message},"logprobs":null,"finish_reason":"{finish}"}}],{USAGE}}}"#).into()
}

fn embeddings(render: impl Fn(Vec<f32>) -> String) -> Bytes {
    let rows: Vec<_> = (0..VECTORS)
        .map(|v| {
            let vector = render((0..DIMENSIONS).map(|i| component(v, i)).collect());
            format!(r#"{{"object":"embedding","index":{v},"embedding":{vector}}}"#)
        })
        .collect();
    format!(r#"{{"object":"list","data":[{}],"model":"text-embedding-3-small","usage":{{"prompt_tokens":2560,"total_tokens":2560}}}}"#, rows.join(",")).into()
}

struct Fixtures {
    each: Vec<Bytes>,
    bulk: Vec<Bytes>,
    paced: Vec<Bytes>,
    varied: Vec<Bytes>,
    anthropic: Vec<Bytes>,
    object10: Vec<Bytes>,
    object100: Vec<Bytes>,
    answer: Bytes,
    calls: Vec<Bytes>,
    floats: Bytes,
    base64: Bytes,
}

fn fixtures() -> Fixtures {
    let each = chat_events((0..EVENTS).map(token));
    let object = |bytes| in_16k(&chat_events(object(bytes).0.as_bytes().chunks(4).map(|c| str::from_utf8(c).unwrap())));
    let call = |i| {
        let function = json!({"name": "lookup", "arguments": format!("{{\"page\":{i}}}")});
        let calls = json!([{"id": format!("call_{i:024}"), "type": "function", "function": function}]);
        completion(json!({"role": "assistant", "content": null, "tool_calls": calls}), "tool_calls")
    };
    Fixtures {
        bulk: in_16k(&each),
        each,
        paced: chat_events((0..PACED_EVENTS).map(token)),
        varied: in_16k(&varied_events()),
        anthropic: in_16k(&anthropic_events()),
        object10: object(10_000),
        object100: object(100_000),
        answer: completion(json!({"role": "assistant", "content": ANSWER, "refusal": null}), "stop"),
        calls: (0..200).map(call).collect(),
        floats: embeddings(|v| serde_json::to_string(&v).unwrap()),
        base64: embeddings(|v| {
            let bytes: Vec<u8> = v.iter().flat_map(|f| f.to_le_bytes()).collect();
            format!("\"{}\"", base64::engine::general_purpose::STANDARD.encode(bytes))
        }),
    }
}

fn whole(body: &Bytes) -> Reply {
    Response::builder().header("content-type", "application/json").body(Full::new(body.clone()).boxed_unsync()).unwrap()
}

/// One write per piece: yielding makes hyper flush.
fn sse(pieces: &'static [Bytes], pause: Option<Duration>, hold: bool) -> Reply {
    let frames = stream::iter(pieces).then(move |piece| async move {
        tokio::task::yield_now().await;
        if let Some(pause) = pause {
            std::thread::sleep(pause); // finer than tokio's timer; there is one client at a time
        }
        Ok(Frame::data(piece.clone()))
    });
    let body = StreamBody::new(frames.chain(stream::pending().take(hold as usize)));
    Response::builder().header("content-type", "text/event-stream").body(body.boxed_unsync()).unwrap()
}

async fn serve(f: &'static Fixtures, request: Request<Incoming>) -> Result<Reply, hyper::Error> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let count = |needle: &str| memmem::find_iter(&body, needle).count();
    let refuse = || Response::builder().status(400).body(Full::from("incomplete request").boxed_unsync()).unwrap();
    Ok(match head.uri.path().split('/').nth(1).unwrap_or_default() {
        "bulk" => sse(&f.bulk, None, false),
        "varied" => sse(&f.varied, None, false),
        "each" => sse(&f.each, None, false),
        "paced" => sse(&f.paced, Some(Duration::from_micros(150)), false),
        "anthropic" => sse(&f.anthropic, None, false),
        "object10" => sse(&f.object10, None, false),
        "object100" => sse(&f.object100, None, false),
        "rss" => sse(&f.each[..=HELD_EVENTS], None, true),
        "small" => whole(&f.answer),
        // The last two messages are both the user's, and rig merges them.
        "history" | "fresh" if count("\"role\"") >= MESSAGES - 1 && body.len() > MESSAGES * MESSAGE_BYTES => {
            whole(&f.answer)
        }
        name @ ("agent50" | "agent200") => match count("\"tool_call_id\"") {
            done if body.len() < done * MESSAGE_BYTES => refuse(),
            done if done + 1 == name[5..].parse::<usize>().unwrap() => whole(&f.answer),
            done => whole(&f.calls[done]),
        },
        "embed" | "embed64" if count("\"base64\"") > 0 => whole(&f.base64),
        "embed" => whole(&f.floats),
        _ => refuse(),
    })
}

pub async fn serve_forever() {
    let f: &'static Fixtures = Box::leak(Box::new(fixtures()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        let service = hyper::service::service_fn(move |request| serve(f, request));
        tokio::spawn(
            hyper::server::conn::http1::Builder::new().serve_connection(hyper_util::rt::TokioIo::new(socket), service),
        );
    }
}
