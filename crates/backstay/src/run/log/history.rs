//! Reads a transcript for the work that the model has yet to report to the user, which a next run could repeat.

use crate::model::{Digest, Message, ResultStatus, Role, ToolCall, ToolResult};

/// A call whose outcome is unknown, and the result that says so.
#[derive(Clone, Debug)]
pub(crate) struct UnknownCall {
    pub(crate) call: ToolCall,
    pub(crate) result: ToolResult,
}

impl UnknownCall {
    /// The digests of the call as the model made it, and as a person edited it.
    pub(crate) fn digests(&self) -> impl Iterator<Item = Digest> {
        let arguments = std::iter::once(&self.call.arguments).chain(self.result.edited_arguments.as_deref());
        arguments.map(|arguments| Digest::of_call(&self.result.name, arguments))
    }
}

/// The messages after the model's last answer. A reply that was paused or sent back for repair is not an answer.
pub(crate) fn since_last_answer(messages: &[Message]) -> &[Message] {
    let is_answer = |[reply, next]: &[Message; 2]| {
        reply.role() == Role::Assistant
            && reply.tool_calls().next().is_none()
            && !reply.is_paused()
            && !next.asks_for_repair()
    };
    let start = messages.array_windows().rposition(is_answer).map_or(0, |answer| answer + 1);
    messages.get(start..).unwrap_or_default()
}

/// The calls of unknown outcome since the model's last answer. A run that goes on from there must not repeat them.
pub(crate) fn unknown_calls(messages: &[Message]) -> Vec<UnknownCall> {
    let mut reply = None;
    let mut unknown = Vec::new();
    for message in since_last_answer(messages) {
        reply = Some(message).filter(|message| message.role() == Role::Assistant).or(reply);
        for result in message.tool_results().filter(|result| result.status == ResultStatus::Unknown) {
            let mut calls = reply.into_iter().flat_map(Message::tool_calls);
            let call = calls.find(|call| call.id == result.call_id && call.name == result.name).cloned();
            let call = call.unwrap_or_else(|| ToolCall::new(&result.call_id, &result.name, serde_json::Value::Null));
            unknown.push(UnknownCall { call, result: result.clone() });
        }
    }
    unknown
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::run::log::{Record, RunLog};
    use crate::run::machine::{Entry, ReplyKind};

    #[test]
    fn a_repair_request_is_known_by_its_record_and_not_by_its_text() {
        let unmarked = [Message::assistant("{"), Message::user("Your answer was rejected: it is not valid JSON")];
        assert_eq!(since_last_answer(&unmarked).len(), 1);

        // As store format 1 holds it.
        let mut record = Record::new(Entry::Replied(ReplyKind::Misfit), Timestamp::UNIX_EPOCH, 0);
        record.body.messages = unmarked.to_vec();
        assert_eq!(since_last_answer(RunLog::replay(Vec::new(), [record]).transcript()).len(), 2);
    }
}
