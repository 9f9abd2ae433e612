//! A call's `tracing` span, under the names of OpenTelemetry's conventions for generative AI.

use serde_json::{Value, json};
use tracing::Span;
use tracing::field::Empty;

use crate::call::{CallEvent, ChatRequest, ChatResponse, Operation};
use crate::error::Error;
use crate::model::{Content, Message, Usage};
use crate::secret::Redactor;

pub(super) fn start(operation: Operation, provider: &str, model: &str) -> Span {
    tracing::info_span!(
        target: "backstay",
        "model_call",
        otel.name = %format_args!("{} {model}", operation.name()),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = operation.name(),
        gen_ai.provider.name = provider,
        gen_ai.request.model = model,
        gen_ai.request.temperature = Empty,
        gen_ai.request.top_p = Empty,
        gen_ai.request.max_tokens = Empty,
        gen_ai.response.model = Empty,
        gen_ai.response.id = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
        "error.type" = Empty,
        backstay.last_provider = Empty,
        backstay.attempts = Empty,
        backstay.cost_usd = Empty,
    )
}

pub(super) fn record_request(span: &Span, request: &ChatRequest, content: Option<Redactor>) {
    if span.is_disabled() {
        return;
    }
    let settings = request.settings();
    span.record("gen_ai.request.temperature", settings.temperature);
    span.record("gen_ai.request.top_p", settings.top_p);
    span.record("gen_ai.request.max_tokens", settings.max_output_tokens.map(i64::from));
    span.record("gen_ai.input.messages", content.map(|redactor| describe(request.messages(), &redactor)));
}

pub(super) fn record_response(span: &Span, response: &ChatResponse, content: Option<&Redactor>) {
    if span.is_disabled() {
        return;
    }
    span.record("gen_ai.response.id", response.request_id.as_deref());
    span.record("gen_ai.response.finish_reasons", json!([response.finish_reason]).to_string());
    let reply = std::slice::from_ref(&response.message);
    span.record("gen_ai.output.messages", content.map(|redactor| describe(reply, redactor)));
}

pub(super) fn finish(span: &Span, provider: &str, model: &str, usage: &Usage, attempts: u32, error: Option<&Error>) {
    if span.is_disabled() {
        return;
    }
    // OpenTelemetry's integers are signed, and an unsigned one is exported as text.
    let signed = |count: Option<u64>| count.and_then(|count| i64::try_from(count).ok());
    span.record("gen_ai.usage.input_tokens", signed(usage.input_tokens));
    span.record("gen_ai.usage.output_tokens", signed(usage.output_tokens));
    span.record("backstay.cost_usd", usage.cost_usd);
    span.record("backstay.last_provider", provider);
    span.record("backstay.attempts", i64::from(attempts));
    match error {
        Some(error) => span.record("error.type", error.code.to_string()).record("otel.status_code", "ERROR"),
        None => span.record("gen_ai.response.model", model),
    };
}

/// Codes and statuses only: a provider's message may quote the prompt.
pub(super) fn log(span: &Span, event: &CallEvent) {
    match event {
        CallEvent::Retry { origin, attempt, wait, error } => tracing::info!(
            target: "backstay", parent: span, provider = origin.provider, model = origin.model,
            attempt, ?wait, code = %error.code, status = error.status, "retrying"
        ),
        CallEvent::Failover { from, to, error } => tracing::info!(
            target: "backstay", parent: span, from = from.provider, provider = to.provider, model = to.model,
            code = %error.code, status = error.status, "falling back"
        ),
        CallEvent::Breaker { origin, state } => tracing::warn!(
            target: "backstay", parent: span, provider = origin.provider, model = origin.model,
            ?state, "circuit breaker changed"
        ),
        CallEvent::Wait { origin, reason, wait } => tracing::debug!(
            target: "backstay", parent: span, provider = origin.provider, model = origin.model,
            ?reason, ?wait, "waiting"
        ),
        CallEvent::Finished { .. } => {}
    }
}

/// The conventions' JSON form of messages. Files are named by type, and signatures left out.
fn describe(messages: &[Message], redactor: &Redactor) -> String {
    let part = |content: &Content| match content {
        Content::Text(text) => json!({"type": "text", "content": text}),
        Content::Reasoning(text) => json!({"type": "reasoning", "content": text}),
        Content::ToolCall(call) => {
            json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
        }
        Content::ToolResult(result) => {
            json!({"type": "tool_call_response", "id": result.call_id, "response": result.content})
        }
        Content::File(file) => json!({"type": "file", "mime_type": file.media_type}),
        Content::ProviderItem(kind) => json!({"type": kind}),
    };
    let message = |message: &Message| json!({"role": message.role(), "parts": message.parts().iter().map(|p| part(&p.content)).collect::<Value>()});
    let mut all = messages.iter().map(message).collect();
    redactor.redact_json(&mut all);
    all.to_string()
}
