//! Finds the call whose result a dependent call takes. It never guesses.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::error::{Error, ErrorCode};
use crate::model::{Digest, Message, ResultStatus, Role, ToolCall, ToolResult};
use crate::run::{RunLog, nesting};
use crate::secret::{REDACTED, Secrets};
use crate::tool::{Link, ToolError};

/// A call that agrees with the dependant, and its result if it has one.
struct Candidate<'a> {
    reply_at: usize,
    position: usize,
    arguments: &'a Value,
    result: Option<&'a ToolResult>,
}

impl Candidate<'_> {
    /// A duplicate's result only points to the call that ran.
    fn is_original(&self) -> bool {
        !self.result.is_some_and(|result| result.duplicate)
    }
}

/// Tells, from a call's tool and arguments, whether `arguments` may take its result.
pub(super) fn agreement<'a>(link: &'a Link, arguments: &Value) -> impl Fn(&str, &Value) -> bool + use<'a> {
    let digest = |arguments: &Value, name: &str| Digest::of(arguments.get(name).unwrap_or(&Value::Null));
    let wanted: Vec<_> = link.pairs.iter().map(|(own, other)| (other, digest(arguments, own))).collect();
    move |tool, theirs| tool == link.upstream && wanted.iter().all(|&(name, own)| digest(theirs, name) == own)
}

/// The result that `link` gives a call of the latest reply. `None` if the link only orders.
pub(super) fn resolve(
    log: &RunLog,
    secrets: &Secrets,
    link: &Link,
    arguments: &Value,
) -> Result<Option<Value>, ToolError> {
    let reply_at = log.reply_at();
    let agrees = agreement(link, arguments);
    let mut candidates: Vec<Candidate<'_>> = (log.open_calls().iter().enumerate())
        .filter(|(_, open)| agrees(&open.call.name, &open.call.arguments))
        .map(|(position, open)| Candidate {
            reply_at,
            position,
            arguments: &open.call.arguments,
            result: open.tool_result(),
        })
        .filter(Candidate::is_original)
        .collect();
    if candidates.is_empty() {
        candidates = earlier(log.transcript().get(..reply_at).unwrap_or_default(), link, arguments);
    }
    let (candidate, result) = chosen(link, arguments, &candidates)?;
    if link.argument.is_none() {
        return Ok(None);
    }
    let (value, problem) = match log.whole(candidate.reply_at, candidate.position) {
        Some(whole) => (whole.open(secrets), "holds a secret that has changed, or that the run no longer has"),
        None if result.cut => (None, "was cut, and the whole of it is not at hand"),
        None if result.redacted || result.output().contains(REDACTED) => {
            (None, "held a secret, and is not at hand as it was")
        }
        None => (value_of(result.output()), "is JSON that is nested too deep or cannot be read"),
    };
    value.map(Some).ok_or_else(|| ToolError::failed(format!("not run: the result of `{}` {problem}", link.upstream)))
}

/// A result's text as a dependant gets it: parsed if it is JSON, and otherwise as a string.
pub(super) fn value_of(content: &str) -> Option<Value> {
    match serde_json::from_str(content) {
        Ok(value) => nesting::check("it", &value).ok().map(|()| value),
        Err(_) => (!is_json(content)).then(|| content.into()),
    }
}

/// At any depth, unlike a parse into a `Value`.
pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The agreeing calls of the latest reply in `transcript` that has any.
fn earlier<'a>(transcript: &'a [Message], link: &Link, arguments: &Value) -> Vec<Candidate<'a>> {
    let agrees = agreement(link, arguments);
    let candidates_in = |(reply_at, reply): (usize, &'a Message)| {
        let results = || transcript.iter().skip(reply_at + 1).take_while(|message| message.role() == Role::Tool);
        let candidate = |(position, call): (usize, &'a ToolCall)| {
            // Some servers give all the calls of a reply one id. Results keep the calls' order.
            let namesakes = reply.tool_calls().take(position).filter(|other| other.id == call.id).count();
            let mut same_id = results().flat_map(Message::tool_results).filter(|result| result.call_id == call.id);
            let result = same_id.nth(namesakes);
            let arguments = result.and_then(|result| result.edited_arguments.as_deref()).unwrap_or(&call.arguments);
            Candidate { reply_at, position, arguments, result }
        };
        // Finding a call's result takes a search, so only the calls that may agree get one.
        let has_edits = results().flat_map(Message::tool_results).any(|result| result.edited_arguments.is_some());
        let may_agree = |call: &ToolCall| has_edits || agrees(&call.name, &call.arguments);
        let calls = reply.tool_calls().enumerate().filter(|(_, call)| call.name == link.upstream && may_agree(call));
        calls.map(candidate).filter(|found| found.is_original() && agrees(&link.upstream, found.arguments)).collect()
    };
    let calls_upstream = |(_, message): &(usize, &Message)| message.tool_calls().any(|call| call.name == link.upstream);
    transcript
        .iter()
        .enumerate()
        .rev()
        .filter(calls_upstream)
        .map(candidates_in)
        .find(|found: &Vec<_>| !found.is_empty())
        .unwrap_or_default()
}

fn chosen<'a, 'b>(
    link: &Link,
    arguments: &Value,
    candidates: &'b [Candidate<'a>],
) -> Result<(&'b Candidate<'a>, &'a ToolResult), ToolError> {
    let upstream = &link.upstream;
    let advice = |problem: &str| {
        let same = link.pairs.iter().filter_map(|(own, theirs)| Some((theirs.clone(), arguments.get(own)?.clone())));
        let with = Some(Value::Object(same.collect())).filter(|_| !link.pairs.is_empty());
        let with = with.map(|same| format!(" with {same}")).unwrap_or_default();
        let message = format!("not run: {problem}. First call `{upstream}` once{with}, then make this call again");
        ToolError::definite(Error::new(ErrorCode::InvalidToolArgs, message))
    };
    let Some(last) = candidates.last() else { return Err(advice(&format!("it needs the result of `{upstream}`"))) };
    let content = |candidate: &Candidate<'a>| candidate.result.filter(|ok| !ok.is_error()).map(|ok| &ok.content);
    let differs = |other: &Candidate<'a>| {
        let gave_another = content(other).zip(content(last)).is_some_and(|(theirs, ours)| theirs != ours);
        Digest::of(other.arguments) != Digest::of(last.arguments) || (gave_another && link.argument.is_some())
    };
    if candidates.iter().any(differs) {
        return Err(advice(&format!("several different calls of `{upstream}` match it")));
    }
    match last.result {
        Some(result) if result.status == ResultStatus::Ok => Ok((last, result)),
        Some(_) => Err(failed(upstream)),
        None => Err(advice(&format!("its call of `{upstream}` has not finished"))),
    }
}

pub(super) fn failed(upstream: &str) -> ToolError {
    ToolError::failed(format!("not run: it depends on a call of `{upstream}` that did not succeed"))
}
