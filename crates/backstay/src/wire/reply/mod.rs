//! The accumulator that whole and streamed replies fold through.

mod block;

use std::collections::{BTreeMap, HashSet, VecDeque};

use block::weight_of_fields;
pub(super) use block::{Block, Kind, weight};
use xxhash_rust::xxh3::xxh3_64;

use super::json::{Decoded, Malformed, Reader};
use super::limits;
use crate::call::{ChatResponse, ProviderEvent, StreamEvent};
use crate::model::{FinishReason, JsonObject, Message, Origin, Role, Usage};

/// A reply as far as it has come.
#[derive(Default)]
pub(super) struct Reply {
    blocks: Vec<Block>,
    /// The block that each of the protocol's own indexes means.
    keys: BTreeMap<u64, usize>,
    calls: usize,
    /// Roughly the bytes held.
    size: usize,
    /// `None` unless the reply is streamed.
    pub(super) events: Option<VecDeque<ProviderEvent>>,
    /// A delta has been emitted.
    pub(super) has_output: bool,
    pub(super) usage: Usage,
    pub(super) id: Option<String>,
    /// Why the model stopped, and the provider's word for it.
    pub(super) finish: Option<(FinishReason, String)>,
    pub(super) refused: bool,
    /// The latest token from which the provider could take the reply up again.
    pub(super) checkpoint: Option<String>,
    pub(super) state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
    /// Nothing of the protocol has come.
    #[default]
    Unstarted,
    /// If the stream ends here, it was cut.
    Open,
    /// The answer is whole, though its usage may still come.
    Whole,
    /// The answer is whole if the stream ends cleanly here.
    MaybeWhole,
    /// Nothing more can come.
    Ended,
    /// The last body or event reports an error.
    Failed,
}

impl Reply {
    pub(super) fn streamed() -> Self {
        Self { events: Some(VecDeque::with_capacity(1)), ..Self::default() }
    }

    pub(super) fn start(&mut self) {
        if self.state == State::Unstarted {
            self.state = State::Open;
        }
    }

    /// Moves on to `state`, unless an error has been reported.
    pub(super) fn reach(&mut self, state: State) {
        if self.state != State::Failed {
            self.state = state;
        }
    }

    /// Reads an `error` field, and fails the reply if it holds one.
    pub(super) fn fail_if(&mut self, json: &mut Reader<'_>) -> Decoded {
        if json.holds_error()? {
            self.state = State::Failed;
        }
        Ok(())
    }

    /// The key for a block that the protocol names by an id. It is far above any index.
    pub(super) fn key_of(id: &[u8]) -> u64 {
        xxh3_64(id) >> 2 | 1 << 62
    }

    pub(super) fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub(super) fn block(&mut self, at: usize) -> Option<&mut Block> {
        self.blocks.get_mut(at)
    }

    #[inline]
    pub(super) fn find(&self, key: u64) -> Option<usize> {
        self.keys.get(&key).copied()
    }

    /// Makes `key` mean the block `at`.
    pub(super) fn name(&mut self, key: u64, at: usize) -> Decoded {
        if self.keys.insert(key, at).is_none() { self.charge(32) } else { Ok(()) }
    }

    pub(super) fn open(&mut self, kind: Kind) -> Decoded<usize> {
        self.charge(size_of::<Block>())?;
        // Most replies have one block, and thousands may be open at once.
        self.blocks.reserve_exact(self.blocks.is_empty().into());
        self.blocks.push(Block { kind, text: String::new(), state: JsonObject::new(), closed: false });
        Ok(self.blocks.len() - 1)
    }

    /// The block that `key` means, opened if there is none of this kind.
    #[inline]
    pub(super) fn find_or_open(&mut self, key: u64, kind: Kind) -> Decoded<usize> {
        if let Some(at) =
            self.find(key).filter(|&at| self.blocks.get(at).is_some_and(|block| block.kind.is_like(&kind)))
        {
            return Ok(at);
        }
        let at = self.open(kind)?;
        self.name(key, at).map(|()| at)
    }

    pub(super) fn open_call(&mut self, id: String, name: String) -> Decoded<usize> {
        let at = self.open(Kind::Call { id: String::new(), name: String::new(), position: self.calls })?;
        self.calls += 1;
        self.identify_call(at, id, name).map(|()| at)
    }

    /// Gives a call the id and the name that it still lacks.
    pub(super) fn identify_call(&mut self, at: usize, new_id: String, new_name: String) -> Decoded {
        let Some(Block { kind: Kind::Call { id, name, position }, .. }) = self.blocks.get_mut(at) else {
            return Ok(());
        };
        let before = id.len() + name.len();
        if id.is_empty() {
            *id = new_id;
        }
        let is_named_now = name.is_empty() && !new_name.is_empty();
        if is_named_now {
            name.clone_from(&new_name);
        }
        let (added, index) = (id.len() + name.len() - before, *position);
        if is_named_now {
            self.output(StreamEvent::ToolCallDelta { index, name: Some(new_name), arguments: String::new() });
        }
        self.charge(added)
    }

    /// Closes a block whose whole text the protocol has now given, and hands on what the deltas left out.
    pub(super) fn settle(&mut self, at: usize, mut whole: String) -> Decoded {
        let Some(block) = self.blocks.get_mut(at) else { return Ok(()) };
        block.closed = true;
        if whole.starts_with(&block.text) {
            whole.drain(..block.text.len());
            self.append(at, whole)
        } else if whole.is_empty() {
            Ok(())
        } else {
            let added = whole.len().saturating_sub(block.text.len());
            block.text = whole;
            self.charge(added)
        }
    }

    /// Adds to a block's text, and hands `text` on as a delta.
    #[inline]
    pub(super) fn append(&mut self, at: usize, text: String) -> Decoded {
        self.charge(text.len())?;
        let Some(block) = self.blocks.get_mut(at).filter(|_| !text.is_empty()) else { return Ok(()) };
        if self.events.is_none() && block.text.is_empty() {
            block.text = text;
            return Ok(());
        }
        block.text.push_str(&text);
        match block.kind {
            Kind::Text => self.output(StreamEvent::TextDelta { text }),
            Kind::Reasoning => self.output(StreamEvent::ReasoningDelta { text }),
            Kind::Call { position, .. } => {
                self.output(StreamEvent::ToolCallDelta { index: position, name: None, arguments: text });
            }
            Kind::File(_) | Kind::Item(_) => self.progress(),
        }
        Ok(())
    }

    /// Adds to what goes back with a block.
    pub(super) fn keep(&mut self, at: usize, state: JsonObject) -> Decoded {
        if !state.is_empty() {
            self.charge(weight_of_fields(&state))?;
            self.progress();
            self.block(at).into_iter().zip([state]).for_each(|(block, state)| block.state.extend(state));
        }
        Ok(())
    }

    /// Leaves a block that the provider has taken back out of the message.
    pub(super) fn withdraw(&mut self, at: usize) {
        if let Some(block) = self.blocks.get_mut(at) {
            // Empty reasoning makes no part, and the other blocks keep their places.
            *block = Block { kind: Kind::Reasoning, text: String::new(), state: JsonObject::new(), closed: true };
        }
    }

    pub(super) fn has_calls(&self) -> bool {
        self.calls > 0 && self.blocks.iter().any(|block| matches!(block.kind, Kind::Call { .. }))
    }

    /// Drops the blocks, for a protocol that is about to give them all again.
    pub(super) fn start_over(&mut self) {
        (self.blocks, self.keys, self.calls, self.size) = Default::default();
    }

    /// Notes output that callers do not see.
    pub(super) fn progress(&mut self) {
        if let Some(events) = self.events.as_mut().filter(|events| events.is_empty()) {
            events.push_back(ProviderEvent::Progress);
        }
    }

    /// Replaces the counts. They are never added up, as providers repeat them.
    pub(super) fn report(&mut self, usage: Usage) {
        if usage != self.usage && usage.total_tokens().is_some() {
            self.usage = usage;
            self.events.iter_mut().for_each(|events| {
                events.push_back(ProviderEvent::Event(StreamEvent::Usage { usage: Box::new(usage) }));
            });
        }
    }

    /// Counts `bytes` against the limit on a reply's size.
    #[inline]
    pub(super) fn charge(&mut self, bytes: usize) -> Decoded {
        self.size = self.size.saturating_add(bytes);
        if self.size > limits::REPLY {
            return Err(Malformed::new(limits::exceeded("the reply", limits::REPLY)));
        }
        Ok(())
    }

    #[inline]
    fn output(&mut self, event: StreamEvent) {
        if let Some(events) = &mut self.events {
            self.has_output = true;
            events.push_back(ProviderEvent::Event(event));
        }
    }

    pub(super) fn text(&self) -> String {
        self.blocks.iter().filter(|block| matches!(block.kind, Kind::Text)).map(|block| block.text.as_str()).collect()
    }

    fn known_usage(&self) -> Usage {
        if self.usage.total_tokens().is_some() { self.usage } else { Usage::unreported() }
    }

    /// The response, once the reply is known to have ended as the provider meant it to.
    pub(super) fn take_response(&mut self, origin: Origin) -> ChatResponse {
        use FinishReason::*;
        let (reason, word) = self.finish.take().unzip();
        let reason = match reason.unwrap_or(Other) {
            _ if self.refused => ContentFilter,
            cut @ (Length | ContentFilter | Failed) => cut,
            _ if self.has_calls() => ToolCalls,
            // The server's parser lost the call. Passing that off as an answer would end a run with nothing done.
            ToolCalls if self.blocks.iter().all(|block| !matches!(block.kind, Kind::Item(_))) => Failed,
            ToolCalls => Stop,
            other => other,
        };
        let mut ids = HashSet::new();
        let several = self.calls > 1;
        let mut is_usable = |id: &String| !id.is_empty() && (!several || ids.insert(id.clone()));
        let mut blocks = std::mem::take(&mut self.blocks).into_iter().peekable();
        let (mut parts, mut after_thinking) = (Vec::with_capacity(blocks.len()), false);
        while let Some(block) = blocks.next() {
            let is_between_thinking = after_thinking && blocks.peek().is_some_and(Block::is_signed_thinking);
            after_thinking = block.is_signed_thinking();
            parts.extend(block.into_part(reason == ToolCalls, is_between_thinking, &mut is_usable));
        }
        let mut response = ChatResponse::new(origin, Message::new(Role::Assistant, parts), reason, self.known_usage());
        response.raw_finish_reason = word.filter(|word| !word.is_empty());
        response.request_id = self.id.take().filter(|id| !id.is_empty());
        response
    }
}
