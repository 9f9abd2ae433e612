//! What the SDK posts. It sends the whole chat, of which only the last message is read.

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::{File, FileSource, Message, Part, Role};
use crate::run::Decision;
use crate::web::refusal::Refusal;

const LARGEST_BODY: usize = 32 << 20;
const TIME_TO_SEND: Duration = Duration::from_secs(120);
const LONGEST_ID: usize = 128;

pub(super) enum Sent {
    Message {
        id: String,
        message: Message,
    },
    /// The user's answers to the requests for approval of this turn.
    Answers {
        run_id: String,
        answers: Vec<Answer>,
    },
}

pub(super) struct Answer {
    pub(super) id: String,
    pub(super) decision: Decision,
}

#[derive(Deserialize)]
struct Posted<'a> {
    id: String,
    #[serde(default, borrow)]
    messages: Vec<&'a RawValue>,
    /// For a transport that sends only what is new.
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct UiMessage {
    id: String,
    role: Role,
    parts: Vec<UiPart>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UiPart {
    r#type: String,
    text: Option<String>,
    url: Option<String>,
    media_type: Option<String>,
    filename: Option<String>,
    state: Option<String>,
    approval: Option<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

/// Another site's form cannot send this type, so it cannot chat with the user's cookies.
pub(super) fn is_json(headers: &HeaderMap) -> Result<(), Refusal> {
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    match media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        true => Ok(()),
        false => Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "The body must be application/json.")),
    }
}

pub(super) fn checked_id<'a>(what: &str, id: &'a str) -> Result<&'a str, Refusal> {
    if id.is_empty() || id.len() > LONGEST_ID || id.contains(|c: char| c.is_control() || c == '/') {
        return Err(Refusal::invalid(format!("A {what}'s id is 1 to {LONGEST_ID} bytes of text without a slash.")));
    }
    Ok(id)
}

/// The chat's id, and what is new in it.
pub(super) async fn read(body: Body) -> Result<(String, Sent), Refusal> {
    let too_large = || format!("The body is broken, or larger than {} MiB.", LARGEST_BODY >> 20);
    let bytes = tokio::time::timeout(TIME_TO_SEND, axum::body::to_bytes(body, LARGEST_BODY))
        .await
        .map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "The body took too long to arrive."))?
        .map_err(|_| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large()))?;
    let malformed = |error| Refusal::invalid(format!("The body is not that of a chat request: {error}."));
    let Posted { id, mut messages, message } = serde_json::from_slice(&bytes).map_err(malformed)?;
    let last = message.or_else(|| messages.pop()).ok_or_else(|| Refusal::invalid("The request has no message."))?;
    Ok((id, serde_json::from_str::<UiMessage>(last.get()).map_err(malformed)?.into_sent()?))
}

impl UiMessage {
    fn into_sent(self) -> Result<Sent, Refusal> {
        let parts = self.parts.into_iter();
        if self.role == Role::User {
            let parts: Vec<Part> = parts.filter_map(|part| part.into_part().transpose()).collect::<Result<_, _>>()?;
            if parts.is_empty() {
                return Err(Refusal::invalid("The message has no text and no file."));
            }
            let id = checked_id("message", &self.id)?.to_owned();
            return Ok(Sent::Message { id, message: Message::new(Role::User, parts) });
        }
        let answers: Vec<Answer> = parts.filter_map(UiPart::into_answer).collect();
        if self.role != Role::Assistant || answers.is_empty() {
            return Err(Refusal::invalid("The last message must be the user's, or answer a request for approval."));
        }
        Ok(Sent::Answers { run_id: self.id, answers })
    }
}

impl UiPart {
    fn into_part(self) -> Result<Option<Part>, Refusal> {
        if self.r#type != "file" {
            let is_text = |text: &String| self.r#type == "text" && !text.trim().is_empty();
            return Ok(self.text.filter(is_text).map(Part::text));
        }
        // Any other address would be fetched by the provider, which may be inside the app's network.
        let data = self.url.as_deref().and_then(|url| Some(url.strip_prefix("data:")?.split_once(";base64,")?.1));
        let data = data.filter(|data| base64_simd::STANDARD.check(data.as_bytes()).is_ok());
        let (Some(data), Some(media_type)) = (data, self.media_type) else {
            return Err(Refusal::invalid("A file must have a mediaType and a Base64 data: URL."));
        };
        Ok(Some(File { media_type, source: FileSource::Base64(data.to_owned()), name: self.filename }.into()))
    }

    fn into_answer(self) -> Option<Answer> {
        let Approval { id, approved, reason } = self.approval?;
        let decision =
            if approved? { Decision::Approve } else { Decision::Deny { reason: reason.unwrap_or_default() } };
        (self.state? == "approval-responded").then_some(Answer { id, decision })
    }
}
