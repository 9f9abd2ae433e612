//! Puts a conversation in the order that providers demand, and translates what another provider wrote.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::error::{Error, Result};
use crate::model::{Content, Message, Part, Role, ToolCall};

/// Starts the id of a call whose provider gave it none.
const MADE_UP: &str = "call_local_";

/// A message in its place in one request.
pub(super) struct Turn<'a> {
    /// A tool's result is always alone in its message.
    pub(super) message: Cow<'a, Message>,
    /// The message, or the call that it answers, was written by the model that is being asked.
    pub(super) native: bool,
    /// Not zero if the message, or the one that it answers, repeats an earlier call's id.
    pub(super) salt: u32,
    /// For a tool's result, the call that it answers.
    pub(super) call: Option<&'a Part>,
}

/// Which call ids a server takes.
#[derive(Clone, Copy)]
pub(super) enum IdRule {
    /// Letters, digits, `_` and `-`, up to this many.
    UpTo(usize),
    NineAlphanumerics,
}

impl<'a> Turn<'a> {
    pub(super) fn added(message: Message) -> Self {
        Self { message: Cow::Owned(message), native: false, salt: 0, call: None }
    }

    pub(super) fn role(&self) -> Role {
        self.message.role()
    }

    /// The part's signature or other state, if this provider may see it.
    pub(super) fn state<'p>(&self, part: &'p Part) -> Option<&'p Value> {
        part.opaque.as_deref().filter(|_| self.native)
    }

    /// The state of this message's provider item of that kind.
    pub(super) fn item(&self, kind: &str) -> Option<&Value> {
        let is_it = |part: &&Part| matches!(&part.content, Content::ProviderItem(name) if name == kind);
        self.state(self.message.parts().iter().rfind(is_it)?)
    }

    /// `id` if the server takes it, else one derived from it, so that a call and its result still agree.
    pub(super) fn call_id<'i>(&self, id: &'i str, rule: IdRule) -> Cow<'i, str> {
        let fits = match rule {
            IdRule::UpTo(longest) => (1..=longest).contains(&id.len()) && id.chars().all(is_name_char),
            IdRule::NineAlphanumerics => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        };
        if (self.native && !is_made_up(id)) || (fits && self.salt == 0) {
            return id.into();
        }
        let hash = xxh3_128_with_seed(id.as_bytes(), self.salt.into());
        let digits = std::iter::successors(Some(hash), |rest| Some(rest / 36));
        let digits = digits.filter_map(|rest| char::from_digit((rest % 36) as u32, 36));
        match rule {
            IdRule::UpTo(_) => "call_".chars().chain(digits.take(24)).collect(),
            IdRule::NineAlphanumerics => digits.take(9).collect(),
        }
    }
}

/// An id for a call that came without one. It is random, as callers may take it for unique.
pub(super) fn made_up_id() -> String {
    MADE_UP.chars().chain(std::iter::repeat_with(fastrand::alphanumeric).take(20)).collect()
}

pub(super) fn is_made_up(id: &str) -> bool {
    id.starts_with(MADE_UP)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// A past call's name in the alphabet that every provider takes. A model may have called a tool that cannot exist.
pub(super) fn call_name(name: &str) -> Cow<'_, str> {
    match name {
        "" => "_".into(),
        _ if name.len() <= 128 && name.chars().all(is_name_char) => name.into(),
        _ => name.chars().take(64).map(|c| if is_name_char(c) { c } else { '_' }).collect(),
    }
}

/// Refuses a tool's name that is too long, or has other marks than `_`, `-` and those in `also`.
pub(super) fn check_tool_name(name: &str, longest: usize, also: &str) -> Result<()> {
    if (1..=longest).contains(&name.len()) && name.chars().all(|c| is_name_char(c) || also.contains(c)) {
        return Ok(());
    }
    let rule = format!("1 to {longest} letters, digits or any of _-{also}");
    Err(Error::invalid_request(format!("the tool name {name:?} is not one that this provider takes: {rule}")))
}

/// A past call's arguments as an object, which servers insist on even if the model wrote something else.
pub(super) fn arguments(call: &ToolCall) -> Cow<'_, Value> {
    match &call.arguments {
        Value::Object(_) => Cow::Borrowed(&call.arguments),
        Value::Null => Cow::Owned(json!({})),
        other => Cow::Owned(json!({"invalid_arguments": other})),
    }
}

/// The messages, with each call's result directly after its call's message and in the calls' order.
pub(super) fn arrange<'a>(messages: &'a [Message], provider: &str, model: &str) -> Result<Vec<Turn<'a>>> {
    let mut turns = Vec::with_capacity(messages.len() + 2);
    let mut open = OpenCalls::default();
    let mut foreign_ids = HashSet::new();
    for (position, message) in (1..).zip(messages) {
        let native = message.origin().is_some_and(|origin| origin.provider == provider && origin.model == model);
        if message.role() == Role::Assistant {
            open.close(&mut turns)?;
            open.native = native;
            open.calls.extend(message.parts().iter().filter_map(|part| match &part.content {
                Content::ToolCall(call) => Some(OpenCall { call, part, result: None }),
                _ => None,
            }));
            // Some servers number the calls of every reply from zero, and others reject an id that they see twice.
            let foreign = open.calls.iter().filter(|_| !open.native);
            let repeats = foreign.filter(|one| !foreign_ids.insert(one.call.id.as_str())).count();
            open.salt = if repeats > 0 { position } else { 0 };
            turns.push(Turn { message: Cow::Borrowed(message), native: open.native, salt: open.salt, call: None });
        } else if message.role() == Role::Tool && matches!(message.parts(), [part] if is_result(part)) {
            open.answer(Cow::Borrowed(message))?;
        } else if message.role() == Role::Tool || message.parts().iter().any(is_result) {
            let (results, rest): (Vec<_>, Vec<_>) = message.parts().iter().cloned().partition(is_result);
            let piece = |role, parts: Vec<Part>| match message.provider_options() {
                Some(options) => Message::new(role, parts).with_provider_options(options.clone()),
                None => Message::new(role, parts),
            };
            results.into_iter().try_for_each(|result| open.answer(Cow::Owned(piece(Role::Tool, vec![result]))))?;
            open.later.extend((!rest.is_empty()).then(|| Turn::added(piece(Role::User, rest))));
        } else {
            let turn = Turn { message: Cow::Borrowed(message), native, salt: 0, call: None };
            if open.calls.is_empty() && open.later.is_empty() { turns.push(turn) } else { open.later.push(turn) }
        }
    }
    open.close(&mut turns)?;
    // A turn that another model left unfinished cannot be taken up mid-sentence: newer models reject a prefill.
    if turns
        .last()
        .is_some_and(|last| last.role() == Role::Assistant && !last.native && last.message.origin().is_some())
    {
        turns.push(Turn::added(Message::user("Continue from where you stopped.")));
    }
    Ok(turns)
}

fn is_result(part: &Part) -> bool {
    matches!(part.content, Content::ToolResult(_))
}

struct OpenCall<'a> {
    call: &'a ToolCall,
    part: &'a Part,
    result: Option<Cow<'a, Message>>,
}

/// The calls of the latest assistant message, and what has come since.
#[derive(Default)]
struct OpenCalls<'a> {
    calls: Vec<OpenCall<'a>>,
    answered: usize,
    native: bool,
    salt: u32,
    /// Messages that must wait until all the results are out.
    later: Vec<Turn<'a>>,
}

impl<'a> OpenCalls<'a> {
    fn answer(&mut self, message: Cow<'a, Message>) -> Result<()> {
        let id = message.tool_results().next().map_or("", |result| &result.call_id);
        // Results mostly come in order, so the search starts at the first call that would then be unanswered.
        let (earlier, expected) = self.calls.split_at_mut(self.answered);
        let Some(open) = expected.iter_mut().chain(earlier).find(|one| one.result.is_none() && one.call.id == id)
        else {
            let problem = "answers no unanswered call of the assistant message before it";
            return Err(Error::invalid_request(format!("the tool result for {id:?} {problem}")));
        };
        open.result = Some(message);
        self.answered += 1;
        Ok(())
    }

    fn close(&mut self, turns: &mut Vec<Turn<'a>>) -> Result<()> {
        for OpenCall { call, part, result } in self.calls.drain(..) {
            let unanswered =
                || Error::invalid_request(format!("the call {:?} to {} has no result", call.id, call.name));
            let message = result.ok_or_else(unanswered)?;
            turns.push(Turn { message, native: self.native, salt: self.salt, call: Some(part) });
        }
        self.answered = 0;
        turns.append(&mut self.later);
        Ok(())
    }
}
