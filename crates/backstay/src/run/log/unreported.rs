//! The work that the model has yet to tell the user of, and that a fresh start or a next turn could therefore repeat.

use crate::call::Schema;
use crate::model::{Digest, Message, ResultStatus, Role};

/// What has followed the model's last answer. A reply that was paused or sent back for repair is none.
pub(crate) fn since_last_answer(messages: &[Message]) -> &[Message] {
    let is_answer = |[reply, next]: &[Message; 2]| {
        reply.role() == Role::Assistant
            && reply.tool_calls().next().is_none()
            && !reply.is_paused()
            && !Schema::is_repair_request(next)
    };
    let start = messages.array_windows().rposition(is_answer).map_or(0, |answer| answer + 1);
    messages.get(start..).unwrap_or_default()
}

/// The calls of unknown outcome that the user has not been told of. A run that goes on from there must not repeat them.
pub(crate) fn unknown_calls(messages: &[Message]) -> Vec<Digest> {
    let mut reply = None;
    let mut unknown = Vec::new();
    for message in since_last_answer(messages) {
        reply = Some(message).filter(|message| message.role() == Role::Assistant).or(reply);
        for result in message.tool_results().filter(|result| result.status == ResultStatus::Unknown) {
            let asked = reply.into_iter().flat_map(Message::tool_calls).filter(|call| call.id == result.call_id);
            let arguments = asked.map(|call| &call.arguments).chain(result.edited_arguments.as_deref());
            unknown.extend(arguments.map(|arguments| Digest::of_call(&result.name, arguments)));
        }
    }
    unknown
}
