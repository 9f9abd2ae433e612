//! Turns a tool's reply into what the model reads: redacted first, and then cut.

use std::sync::Arc;

use serde_json::Value;

use super::{Executor, upstream};
use crate::model::{Message, ResultStatus, ToolCall, ToolResult};
use crate::run::{CallOutcome, Details, Entry, Record, RunLog, nesting};
use crate::secret::{REDACTED, Redactor, Sealed};
use crate::tool::{Output, Reply, ToolError};

/// A call's result before it has content, and the facts that will shape that content.
pub(super) struct ResultDraft {
    pub(super) step: u32,
    pub(super) position: usize,
    pub(super) result: ToolResult,
    pub(super) feeds_another: bool,
    /// It comes from a sub-agent or a person, who saw only redacted text. Nobody has the data behind a marker in it.
    pub(super) is_second_hand: bool,
    /// An earlier try of the call may have had its effect, and this try cannot settle that by failing.
    pub(super) follows_unknown_try: bool,
    is_idempotent: bool,
    is_last_try: bool,
}

impl ResultDraft {
    /// A sub-agent's calls of unknown outcome count, also where its own tool was declared idempotent.
    fn is_safe_to_repeat(&self) -> bool {
        self.is_idempotent && self.result.unknown_inside.is_empty()
    }
}

impl Executor {
    pub(super) fn result_draft(&self, log: &RunLog, position: usize) -> ResultDraft {
        let open = log.open_calls().get(position);
        let none = ToolCall::new("", "", Value::Null);
        let call = open.map_or(&none, |open| &open.call);
        let mut result = ToolResult::new(call, ResultStatus::Ok, "");
        result.edited_arguments = open.filter(|open| open.edit.is_some()).map(|_| Box::new(call.arguments.clone()));
        ResultDraft {
            step: log.machine().steps(),
            position,
            result,
            feeds_another: self.tool(&call.name).is_some_and(|tool| tool.feeds_another),
            is_second_hand: self.tool(&call.name).is_some_and(|tool| tool.is_sub_agent()),
            follows_unknown_try: log.machine().had_unknown_try(position) && !log.machine().is_idempotent(position),
            is_idempotent: log.machine().is_idempotent(position),
            is_last_try: log.machine().is_last_try(position),
        }
    }

    pub(super) fn result_record(&self, mut draft: ResultDraft, mut reply: Reply) -> Record {
        if let Err(failure) = &mut reply
            && draft.follows_unknown_try
            && !failure.unknown
        {
            failure.unknown = true;
            failure.error.message.insert_str(0, "an earlier try gave no answer, and this try failed: ");
        }
        let (outcome, status) = match &reply {
            Ok(_) => (CallOutcome::Succeeded, ResultStatus::Ok),
            Err(ToolError { unknown: false, .. }) => (CallOutcome::Failed, ResultStatus::Failed),
            Err(ToolError { unknown: true, .. }) => (self.unknown_outcome(&draft), ResultStatus::Unknown),
        };
        let mut record = self.record(Entry::ToolFinished(draft.position, outcome));
        let limit = self.0.agent.0.max_result_bytes;
        let redactor = self.redactor();
        let content = match reply {
            Ok(output) => {
                let is_whole = !matches!(output, Output::Overflowed(_));
                let real = draft.feeds_another.then(|| json_to_pass_on(&output)).flatten();
                let has_marker = real.as_ref().is_some_and(|json| json.contains(REDACTED));
                let lacks_data = has_marker && draft.is_second_hand;
                let (mut content, redacted) = text_of(output, draft.feeds_another, &redactor);
                draft.result.cut = !is_whole || content.len() > limit;
                draft.result.redacted |= redacted || lacks_data;
                // A dependant takes the marker only from a sealed copy, which shows that the tool itself wrote it.
                if let Some(real) = real.filter(|_| (draft.result.cut || redacted || has_marker) && !lacks_data)
                    && let Some(whole) = Sealed::of_json(&real, &redactor)
                {
                    record.body.details = Details::ToolResult { whole: Arc::new(whole) };
                }
                cut(&mut content, limit, is_whole);
                content
            }
            Err(failure) => {
                let mut error = failure.error.redacted(&redactor).with_partial_run(None);
                cut(&mut error.message, limit, true);
                // A person who says to run the call again says it for these calls too, so they must be named.
                for inner in &draft.result.unknown_inside {
                    let line =
                        format!("\nInside it, `{}` with {} has an unknown outcome.", inner.name, inner.arguments);
                    error.message.push_str(&line);
                }
                error.context.tool = Some(draft.result.name.clone());
                error.context.step = Some(draft.step);
                let content = format!("Error: {}{}", error.message, advice(&draft, failure.unknown));
                record.body.error = Some(error);
                content
            }
        };
        // A person's refusal does not settle what an earlier try did.
        if draft.result.status != ResultStatus::Unknown {
            draft.result.status = status;
        }
        draft.result.set_output(content);
        if status == ResultStatus::Unknown {
            self.close_tools(&draft.result);
        }
        record.body.messages = vec![Message::tool_result(draft.result)];
        record
    }

    /// Whether the model is told of a call's unknown outcome, or the call is held for a person.
    fn unknown_outcome(&self, draft: &ResultDraft) -> CallOutcome {
        if draft.is_safe_to_repeat() {
            return CallOutcome::Unknown;
        }
        if self.interruption().is_none() {
            tracing::warn!(
                run_id = &*self.0.run_id,
                tool = draft.result.name,
                "a call has an unknown outcome, so its tool will not run again unless a person says so; \
                 if the tool only reads, mark it `idempotent()`, or `idempotent = true` in a manifest"
            );
        }
        let waits = self.unknown_rules(self.tool(&draft.result.name)).waits();
        if !waits || self.fails_fast() {
            return CallOutcome::Unknown;
        }
        // The machine pauses this run's other side effects. A sub-agent that is at work cannot pause, so it gets none.
        if self.0.caller.is_none() {
            self.0.unknown_rules.closed.close_all();
        }
        CallOutcome::Held
    }
}

/// The output as text, and whether a secret was removed from it.
fn text_of(output: Output, feeds_another: bool, redactor: &Redactor) -> (String, bool) {
    match output {
        Output::Value(mut value) => {
            let redacted = redactor.redact_json(&mut value);
            match value {
                // A dependant parses what is JSON, so the string "7" must keep its quotes.
                Value::String(text) if !feeds_another || !upstream::is_json(&text) => (text, redacted),
                other => (other.to_string(), redacted),
            }
        }
        Output::Text(mut text) | Output::Overflowed(mut text) => {
            let redacted = redactor.redact_string(&mut text);
            (text, redacted)
        }
    }
}

/// The JSON text of what a dependant gets. `None` if the output is not whole, or is nested too deep.
fn json_to_pass_on(output: &Output) -> Option<String> {
    match output {
        Output::Value(value) => nesting::check("it", value).ok().map(|()| value.to_string()),
        // Written anew, a secret that is JSON itself would no longer be recognised.
        Output::Text(text) if upstream::is_json(text) => upstream::value_of(text).map(|_| text.clone()),
        Output::Text(text) => Some(Value::from(text.as_str()).to_string()),
        Output::Overflowed(_) => None,
    }
}

fn cut(text: &mut String, limit: usize, is_whole: bool) {
    let size = text.len();
    if size > limit || !is_whole {
        text.truncate(text.floor_char_boundary(limit));
        text.shrink_to_fit();
        let over = if is_whole { "" } else { "over " };
        text.push_str(&format!("\n[Cut: this is only the start of a result of {over}{size} bytes.]"));
    }
}

fn advice(draft: &ResultDraft, is_unknown: bool) -> &'static str {
    match draft {
        _ if is_unknown && !draft.is_safe_to_repeat() => {
            "\nThe outcome is unknown: the call may have had its effect. Do not repeat it."
        }
        ResultDraft { is_last_try: true, .. } => "\nThis same call keeps failing. Making it again ends the run.",
        _ if is_unknown => "\nThe outcome is unknown. The call is safe to repeat.",
        _ => "",
    }
}
