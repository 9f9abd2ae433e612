//! What is sent in place of a transcript that has outgrown the model's context.

use crate::model::{Content, Message, Role};

const DROPPED: &str = "[This result was dropped to fit the context window.]";

/// Replaces the start of a transcript in requests. It stays fixed between trims, so that replies which follow it, and
/// are signed over it, stay valid.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trimmed {
    start: Vec<Message>,
    results: usize,
}

impl Trimmed {
    /// Empties the oldest `results` tool messages. Their calls stay, so every call still has a result.
    pub(crate) fn new(transcript: &[Message], results: usize) -> Self {
        let mut dropped = 0;
        let shorten = |message: &Message| match message.role() {
            Role::Tool if dropped < results => {
                dropped += 1;
                emptied(message.clone())
            }
            // A signature covers all that came before it, so those after an edit would be rejected.
            Role::Assistant if dropped > 0 => message.clone().with_origin(None),
            _ => message.clone(),
        };
        Self { start: transcript.iter().map(shorten).collect(), results }
    }

    /// The transcript as the model is sent it, in two pieces.
    pub(crate) fn view<'a>(&'a self, transcript: &'a [Message]) -> [&'a [Message]; 2] {
        [&self.start, transcript.get(self.start.len()..).unwrap_or_default()]
    }

    pub(crate) fn truncate(&mut self, messages: usize) {
        self.start.truncate(messages);
    }

    /// How many results the next trim drops: enough to free half of what those still there take. The results of the
    /// latest reply are never dropped, as the model has yet to read them.
    pub(crate) fn next_count(&self, transcript: &[Message]) -> Option<usize> {
        let read = transcript.iter().rposition(|message| message.role() == Role::Assistant)?;
        let results = transcript.iter().take(read).filter(|message| message.role() == Role::Tool).skip(self.results);
        let sizes: Vec<usize> = results.map(|message| message.tool_results().map(saving).sum()).collect();
        let total: usize = sizes.iter().sum();
        let mut freed = 0;
        let last = sizes.iter().position(|size| {
            freed += size;
            freed > 0 && freed >= total / 2
        })?;
        Some(self.results + last + 1)
    }
}

fn saving(result: &crate::model::ToolResult) -> usize {
    result.content.len().saturating_sub(DROPPED.len())
}

fn emptied(mut message: Message) -> Message {
    for part in message.parts_mut() {
        match &mut part.content {
            Content::ToolResult(result) if saving(result) > 0 => DROPPED.clone_into(&mut result.content),
            _ => {}
        }
    }
    message
}
