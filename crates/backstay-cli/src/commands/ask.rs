//! `backstay ask`: one model call.

use backstay::call::ChatRequestBuilder;
use backstay::{ChatRequest, ChatResponse, Client, Error, ErrorCode, StreamEvent};
use serde_json::json;
use tokio::time::Instant;

use crate::console::{Console, text};
use crate::failure::CommandResult;
use crate::flags::{BoundFlags, ModelFlags, SamplingFlags};
use crate::model::Clients;
use crate::settings::{apply_bounds, apply_sampling};
use crate::variables::Variables;
use crate::{input, signal};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The question, or - to read it from standard input
    prompt: String,
    /// Instructions for the model
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Have the reply streamed; the default in a terminal
    #[arg(long, overrides_with = "no_stream")]
    stream: bool,
    /// Wait for the whole reply
    #[arg(long)]
    no_stream: bool,
    /// Succeed even if the answer was cut or filtered
    #[arg(long)]
    allow_unfinished: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    bounds: BoundFlags,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let model = args.model.required()?;
    let client = Clients::new(console, &Variables::default()).of(&model, &[])?;
    let request = ChatRequest::builder(&model.name)
        .messages(args.system.map(backstay::Message::system))
        .user(input::prompt(&args.prompt)?)
        .allow_unfinished()
        .cancellation_token(signal::cancellation_token()?);
    let request = apply_sampling!(apply_bounds!(request, args.bounds.into()), args.sampling.into());

    let started = Instant::now();
    console.status(&format!("waiting for {}", model.name));
    let streamed = args.stream || (console.is_live() && !args.no_stream);
    let response =
        if streamed { stream(&client, request, console).await? } else { client.generate(request.build()?).await? };

    let finished = if args.allow_unfinished { Ok(()) } else { response.require_whole() };
    if console.wants_json() {
        finished?;
        return console.json(&json!({
            "output_text": response.output_text,
            "reasoning_text": response.reasoning_text,
            "tool_calls": response.tool_calls,
            "finish_reason": response.finish_reason,
            "usage": response.usage,
            "answered_by": response.answered_by,
            "request_id": response.request_id,
        }));
    }
    console.line(if streamed { "" } else { &response.output_text })?;
    // The text is printed even if it is cut, as it would have been in a stream.
    finished?;
    if console.is_live() {
        console.note(&format!("{} · {}", text::spent(&response.usage), text::elapsed(started.elapsed())));
    }
    Ok(())
}

async fn stream(client: &Client, request: ChatRequestBuilder, console: &Console) -> CommandResult<ChatResponse> {
    // A person can be told to disregard what came before. A pipe cannot.
    let request = if console.is_live() || console.wants_json() { request.allow_restarts() } else { request };
    let mut events = client.stream(request.build()?).await?;
    while let Some(event) = events.next().await {
        match event? {
            StreamEvent::Done { response } => return Ok(*response),
            event => console.stream_event(&event)?,
        }
    }
    Err(Error::new(ErrorCode::StreamProtocol, "the stream ended without a reply").into())
}
