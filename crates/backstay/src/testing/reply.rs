use std::time::Duration;

use serde_json::Value;

use crate::error::{Error, ErrorCode};
use crate::model::{FinishReason, Usage};

/// What a test's model does with one request: what it says, how fast, and how that ends.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    pub(super) pieces: Vec<Piece>,
    pub(super) embeddings: Vec<Vec<f32>>,
    pub(super) usage: Usage,
    pub(super) delay: Duration,
    pub(super) pace: Duration,
    pub(super) ending: ReplyEnd,
    finish: Option<FinishReason>,
}

#[derive(Clone, Debug)]
pub(super) enum Piece {
    Text(Vec<String>),
    Reasoning(String),
    ToolCall { id: Option<String>, name: String, arguments: Value },
}

#[derive(Clone, Debug)]
pub(super) enum ReplyEnd {
    Whole,
    /// An error status in place of a reply.
    Refused(Error),
    /// Not even headers.
    Hang,
    /// An error inside a 200.
    Failed(Error),
    Cut,
    Reset,
    Garbled,
    Stall,
    KeepAlives(Duration),
}

impl Reply {
    /// A whole answer. A stream gives it word by word.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::empty().and_text(text)
    }

    /// A whole answer that a stream gives in exactly these pieces.
    pub fn deltas(deltas: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::empty().and(Piece::Text(deltas.into_iter().map(Into::into).collect()))
    }

    /// Reasoning, to be followed by [`and_text`](Self::and_text) or [`and_tool_call`](Self::and_tool_call).
    pub fn reasoning(text: impl Into<String>) -> Self {
        Self::empty().and(Piece::Reasoning(text.into()))
    }

    /// A call of a tool. A string for `arguments` stands for text that is not valid JSON.
    pub fn tool_call(name: impl Into<String>, arguments: Value) -> Self {
        Self::empty().and_tool_call(name, arguments)
    }

    /// The answer to an embedding request.
    pub fn embeddings(vectors: impl IntoIterator<Item = Vec<f32>>) -> Self {
        Self { embeddings: vectors.into_iter().collect(), ..Self::empty() }
    }

    /// A reply with no output.
    pub fn empty() -> Self {
        Self {
            pieces: Vec::new(),
            embeddings: Vec::new(),
            usage: Usage::new(10, 5),
            delay: Duration::ZERO,
            pace: Duration::ZERO,
            ending: ReplyEnd::Whole,
            finish: None,
        }
    }

    /// A refusal with this error.
    pub fn error(error: Error) -> Self {
        Self::empty().ending(ReplyEnd::Refused(error))
    }

    /// A refusal with this HTTP status, and the code that goes with it.
    pub fn status(status: u16) -> Self {
        Self::error(status_error(status))
    }

    /// A 429 that asks for this wait.
    pub fn rate_limited(retry_after: Duration) -> Self {
        Self::error(status_error(429).with_retry_after(retry_after))
    }

    /// No answer at all, ever.
    pub fn hang() -> Self {
        Self::empty().ending(ReplyEnd::Hang)
    }

    /// Adds text.
    pub fn and_text(self, text: impl AsRef<str>) -> Self {
        self.and(Piece::Text(text.as_ref().split_inclusive(' ').map(String::from).collect()))
    }

    /// Adds a call of a tool, with an id that is new to the script.
    pub fn and_tool_call(self, name: impl Into<String>, arguments: Value) -> Self {
        self.and(Piece::ToolCall { id: None, name: name.into(), arguments })
    }

    /// Adds a call of a tool with this id.
    pub fn and_tool_call_with_id(self, id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        self.and(Piece::ToolCall { id: Some(id.into()), name: name.into(), arguments })
    }

    /// Sets why the model stopped. Default: `ToolCalls` if there are any, or else `Stop`.
    pub fn finish(mut self, reason: FinishReason) -> Self {
        self.finish = Some(reason);
        self
    }

    /// Sets the usage. Default: 10 tokens in and 5 out.
    pub fn usage(mut self, usage: Usage) -> Self {
        self.usage = usage;
        self
    }

    /// Waits this long before the headers.
    pub fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Waits this long before each delta of a stream.
    pub fn paced(mut self, gap: Duration) -> Self {
        self.pace = gap;
        self
    }

    /// After the output, ends with no sign that the reply is whole.
    pub fn cut(self) -> Self {
        self.ending(ReplyEnd::Cut)
    }

    /// After the output, resets the connection.
    pub fn reset(self) -> Self {
        self.ending(ReplyEnd::Reset)
    }

    /// After the output, sends something that cannot be parsed.
    pub fn garbled(self) -> Self {
        self.ending(ReplyEnd::Garbled)
    }

    /// After the output, stays open and silent for ever.
    pub fn stall(self) -> Self {
        self.ending(ReplyEnd::Stall)
    }

    /// After the output, sends only keep-alives, for ever.
    pub fn keep_alives(self, every: Duration) -> Self {
        self.ending(ReplyEnd::KeepAlives(every))
    }

    /// After the output, reports `error` inside the successful response.
    pub fn then_fail(self, error: Error) -> Self {
        self.ending(ReplyEnd::Failed(error))
    }

    pub(super) fn finish_reason(&self) -> FinishReason {
        let calls = self.pieces.iter().any(|piece| matches!(piece, Piece::ToolCall { .. }));
        self.finish.unwrap_or(if calls { FinishReason::ToolCalls } else { FinishReason::Stop })
    }

    fn and(mut self, piece: Piece) -> Self {
        self.pieces.push(piece);
        self
    }

    fn ending(mut self, ending: ReplyEnd) -> Self {
        self.ending = ending;
        self
    }
}

/// The text of a call's arguments as a model writes it.
pub(super) fn arguments_text(arguments: &Value) -> String {
    arguments.as_str().map_or_else(|| arguments.to_string(), String::from)
}

pub(super) async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

fn status_error(status: u16) -> Error {
    let code = match status {
        401 | 403 => ErrorCode::AuthFailed,
        402 => ErrorCode::QuotaExceeded,
        408 => ErrorCode::Timeout,
        429 => ErrorCode::RateLimited,
        409 | 500.. => ErrorCode::ProviderServerError,
        _ => ErrorCode::InvalidRequest,
    };
    let mut error = Error::new(code, format!("the script answered {status}"));
    error.status = Some(status);
    error
}
