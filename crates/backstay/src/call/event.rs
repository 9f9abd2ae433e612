use serde::{Deserialize, Serialize};

use super::ChatResponse;
use crate::error::Error;
use crate::model::{ToolCall, Usage};

/// One event of a streamed reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum StreamEvent {
    /// More of the answer.
    TextDelta {
        /// The new text.
        text: String,
    },
    /// More of the model's reasoning.
    ReasoningDelta {
        /// The new text.
        text: String,
    },
    /// More of a tool call, to show. Act only on [`ToolCall`](Self::ToolCall).
    ToolCallDelta {
        /// The call's position among this reply's calls.
        index: usize,
        /// The tool's name, in the call's first delta.
        name: Option<String>,
        /// The new piece of the arguments' JSON.
        arguments: String,
    },
    /// A whole tool call. These come once the reply is known to be whole, so a cut call never appears.
    ToolCall {
        /// The call.
        call: Box<ToolCall>,
    },
    /// The attempt's usage so far. A later one replaces an earlier one.
    Usage {
        /// The counts.
        usage: Box<Usage>,
    },
    /// The attempt failed and the reply starts over: drop all that came before. Sent only to callers who opted in.
    Restarted {
        /// Why the attempt failed.
        error: Error,
    },
    /// The reply is whole. Always the last event.
    Done {
        /// The same response that `generate` would give.
        response: Box<ChatResponse>,
    },
}
