//! Whole replies, and the steps that streams share with them.

use std::borrow::Cow;

use super::call::{Call, Next};
use super::{Client, span};
use crate::call::{ChatRequest, ChatResponse, Operation};
use crate::error::{Error, Result};
use crate::model::{Content, FinishReason};
use crate::policy::Deadline;
use crate::secret::Redactor;

impl Client {
    /// Asks for a whole reply. One that a token limit or a filter cut is an `InvalidResponse`, which has the text so far.
    pub async fn generate(&self, request: ChatRequest) -> Result<ChatResponse> {
        self.generate_until(&request, None).await
    }

    pub(super) async fn generate_until(&self, request: &ChatRequest, total: Option<Deadline>) -> Result<ChatResponse> {
        let mut call = Call::chat(self, request, total)?;
        loop {
            call.admit(&|| estimate_tokens(request)).await?;
            let (request, attempt) = (call.routed(request), call.attempt());
            let work = async { call.provider().generate(&request, &attempt).await };
            let (error, next) = match call.perform("the provider did not answer", work).await {
                Ok(mut response) => match call.accept(&mut response, &call.redactor().for_model_text()) {
                    Ok(()) => return Ok(response),
                    Err(rejection) => rejection,
                },
                Err(error) => (error, Next::AsClassified),
            };
            call.recover(error, next)?;
        }
    }
}

impl Call {
    pub(super) fn chat(client: &Client, request: &ChatRequest, total: Option<Deadline>) -> Result<Self> {
        request.validate()?;
        let call = Self::start(client, Operation::Chat, &request.model, &request.control, total);
        span::record_request(call.span(), request, call.traces_content().then(|| call.redactor().for_model_text()));
        Ok(call)
    }

    /// The request as the provider whose turn it is must see it.
    pub(super) fn routed<'a>(&self, request: &'a ChatRequest) -> Cow<'a, ChatRequest> {
        match self.fallback() {
            Some((model, another_provider)) => Cow::Owned(request.for_fallback(model, another_provider)),
            None => Cow::Borrowed(request),
        }
    }

    /// Ends the call with `response`, once that is clean and fit to hand on.
    pub(super) fn accept(&mut self, response: &mut ChatResponse, redactor: &Redactor) -> Result<(), (Error, Next)> {
        response.redact(redactor);
        if matches!(response.finish_reason, FinishReason::Length | FinishReason::ContentFilter) {
            drop_tool_calls(response);
        }
        if let Some(rejection) = self.flaw(response) {
            self.answered();
            return Err(rejection);
        }
        span::record_response(self.span(), response, self.traces_content().then_some(redactor));
        response.usage = self.succeeded(response.usage);
        Ok(())
    }

    /// What makes a reply unfit for a caller who, unlike an agent, cannot take it up with the model.
    fn flaw(&self, response: &ChatResponse) -> Option<(Error, Next)> {
        if self.in_run() {
            return None;
        }
        match response.require_whole() {
            Err(error) if response.finish_reason == FinishReason::Failed => return Some((error, Next::AskAgain)),
            Err(error) if !self.takes_unfinished() => return Some((error, Next::Stop)),
            _ => {}
        }
        let garbled = response.tool_calls.iter().find(|call| call.arguments.is_string())?;
        Some((response.rejection(&format!("has arguments for {} that are not valid JSON", garbled.name)), Next::Stop))
    }
}

fn drop_tool_calls(response: &mut ChatResponse) {
    if !std::mem::take(&mut response.tool_calls).is_empty() {
        response.message.parts_mut().retain(|part| !matches!(part.content, Content::ToolCall(_)));
    }
}

/// What a request is charged against `tokens_per_minute` until its usage is known.
pub(super) fn estimate_tokens(request: &ChatRequest) -> u64 {
    tokens_in(request.prompt_bytes()) + u64::from(request.settings().max_output_tokens.unwrap_or(0))
}

/// English runs to about four bytes a token.
pub(super) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}
