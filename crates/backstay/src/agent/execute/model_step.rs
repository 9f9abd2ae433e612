//! One model call of a run: its request, and the verdicts on its reply.

use std::sync::Arc;

use super::Executor;
use super::charge::{self, Exchange};
use crate::agent::ContextOverflow;
use crate::agent::steering::{Progress, Step, guarded};
use crate::call::{ChatRequest, ChatResponse, Control, Schema, StreamEvent, ToolChoice, message_bytes};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Content, FinishReason, Origin, ResultStatus, Usage};
use crate::run::{AgentEvent, Details, Entry, OpenCall, Record, ReplyKind, RunLog, nesting};

/// Far above what a model asks for in one reply, short of one that has begun to babble.
const MOST_CALLS: usize = 512;

impl Executor {
    /// Performs [`Action::CallModel`](crate::run::Action::CallModel).
    pub async fn call_model(&self, log: &RunLog) -> Record {
        let request = match self.should_stop(log) {
            Ok(true) => return self.record(Entry::Stopped),
            Ok(false) => self.request(log),
            Err(error) => Err(error),
        };
        let request = match request {
            Ok(request) => request,
            Err(error) => return self.failed(log, error),
        };
        self.emit(|| AgentEvent::StepStarted { step: log.machine().steps().saturating_add(1) });
        let reply = match self.0.streams {
            true => Box::pin(self.stream(request.clone())).await,
            false => self.0.agent.0.client.generate(request.clone()).await,
        };
        let mut record = match reply {
            Ok(response) => self.replied(log, &request, response),
            Err(error) => self.call_failed(log, &request, error),
        };
        record.body.events = self.take_call_events();
        record
    }

    fn progress<'a>(&'a self, log: &'a RunLog) -> Progress<'a> {
        Progress {
            steps: log.machine().steps(),
            transcript: log.transcript(),
            usage: log.usage(),
            context: &self.0.context,
        }
    }

    fn should_stop(&self, log: &RunLog) -> Result<bool> {
        let conditions = &self.0.agent.0.stop_when;
        let after_tools = !log.open_calls().is_empty();
        guarded("stop_when", || after_tools && conditions.iter().any(|holds| holds(&self.progress(log))))
    }

    fn request(&self, log: &RunLog) -> Result<ChatRequest> {
        let session = &self.0;
        let agent = &session.agent.0;
        session.meter.check()?;
        let mut preamble: Vec<_> = agent.instructions.iter().cloned().collect();
        let mut settings = Arc::clone(&agent.settings);
        if let Some(format) = &session.format {
            // Some servers cannot call a tool while a schema is enforced. So with tools, the prompt asks for the
            // schema, and it is enforced only after an answer has failed to fit.
            let has_tools = !agent.tools.specs.is_empty();
            preamble.extend(has_tools.then(|| format.instruction.clone()));
            if !has_tools || log.machine().is_repairing() {
                let settings = Arc::make_mut(&mut settings);
                settings.output_schema = Some(Arc::clone(&format.schema));
                settings.tool_choice = has_tools.then_some(ToolChoice::None);
            }
        }
        let [trimmed, rest] = log.trimmed().view(log.transcript());
        let mut request = ChatRequest {
            model: Arc::clone(&agent.model),
            messages: session.prompt.of(&[&preamble, trimmed, rest]),
            tools: Arc::clone(&agent.tools.specs),
            settings,
            control: Control {
                token: Some(session.token.clone()),
                overrides: session.own_overrides,
                run_deadline: Some(session.deadline),
                restarts: session.restarts,
                observer: Some(session.observer.clone()),
                api_key: session.secrets.api_key.clone(),
                redactor: session.secrets.everywhere.clone(),
                ..Control::default()
            },
        };
        if let Some(prepare) = &agent.prepare_step {
            guarded("prepare_step", || prepare(&mut Step { progress: self.progress(log), request: &mut request }))?;
        }
        if session.meter.limits_money() {
            agent.client.require_prices(&request.model)?;
        }
        Ok(request)
    }

    async fn stream(&self, request: ChatRequest) -> Result<ChatResponse> {
        let mut events = self.0.agent.0.client.stream(request).await?;
        while let Some(event) = events.next().await {
            match event? {
                StreamEvent::TextDelta { text } => self.emit(|| AgentEvent::TextDelta { text }),
                StreamEvent::ReasoningDelta { text } => self.emit(|| AgentEvent::ReasoningDelta { text }),
                StreamEvent::Restarted { error } => self.emit(|| AgentEvent::Restarted { error }),
                StreamEvent::Done { response } => return Ok(*response),
                _ => {}
            }
        }
        Err(Error::new(ErrorCode::StreamProtocol, "the stream ended with no sign of completion"))
    }

    fn replied(&self, log: &RunLog, request: &ChatRequest, response: ChatResponse) -> Record {
        let mut record = self.judge(log, request, &response).unwrap_or_else(|error| self.failed(log, error));
        let output_bytes = if charge::is_reported(&response.usage) { 0 } else { message_bytes(&response.message) };
        self.charge(&mut record, request, &response.answered_by, response.usage, output_bytes);
        record
    }

    fn judge(&self, log: &RunLog, request: &ChatRequest, response: &ChatResponse) -> Result<Record> {
        let reply = |turn| {
            let mut record = self.record(Entry::Replied(turn));
            let message = response.message.clone();
            record.body.messages =
                vec![if record.entry == Entry::Replied(ReplyKind::Paused) { message.paused() } else { message }];
            record
        };
        let is_paused = response.finish_reason == FinishReason::Paused;
        match response.finish_reason {
            FinishReason::Failed => self.discard(response, ChatResponse::MARKED_AS_FAILED),
            _ if let (Err(unfinished), false) = (response.require_whole(), is_paused) => Err(unfinished),
            _ if response.tool_calls.len() > MOST_CALLS => {
                Err(response.rejection(&format!("has more than {MOST_CALLS} tool calls")))
            }
            _ if let Err(deep) = nesting::check_message("holds JSON that", &response.message) => {
                Err(response.rejection(&deep.message))
            }
            _ if !response.tool_calls.is_empty() => {
                Ok(reply(ReplyKind::Calls(self.plan(request, &response.tool_calls))))
            }
            FinishReason::ToolCalls => self.discard(response, ChatResponse::MARKED_AS_FAILED),
            _ if is_paused => Ok(reply(ReplyKind::Paused)),
            _ if is_blank(response) && !may_fall_silent(log) => self.discard(response, "was empty"),
            _ => {
                let Some(format) = &self.0.format else { return Ok(reply(ReplyKind::Answer)) };
                let object =
                    guarded("the answer's Deserialize", || format.read(&(log.turn_text() + &response.output_text)))?;
                let mut record = reply(if object.is_ok() { ReplyKind::Answer } else { ReplyKind::Misfit });
                match object {
                    Ok(object) => record.body.details = Details::Answer { object: Arc::new(object) },
                    Err(problem) => {
                        record.body.messages.push(Schema::repair_request(&problem));
                        record.body.error = Some(response.schema_rejection(&problem));
                    }
                }
                Ok(record)
            }
        }
    }

    /// Throws away a turn, so that it is asked again.
    fn discard(&self, response: &ChatResponse, problem: &str) -> Result<Record> {
        let error = response.rejection(problem);
        if self.0.streams && !response.output_text.is_empty() {
            if !self.0.restarts {
                return Err(error);
            }
            self.emit(|| AgentEvent::Restarted { error: error.clone() });
        }
        let mut record = self.record(Entry::Replied(ReplyKind::Malformed));
        record.body.error = Some(error);
        Ok(record)
    }

    fn call_failed(&self, log: &RunLog, request: &ChatRequest, error: Error) -> Record {
        let usage = error.context.usage.filter(|usage| usage.incomplete || usage.total_tokens().is_some());
        let output_bytes = error.context.partial_text.as_ref().map(String::len);
        let client = &self.0.agent.0.client;
        let origin = match error.context.attempts.last() {
            Some(attempt) => Origin { provider: attempt.provider.clone(), model: attempt.model.clone() },
            None => Origin { provider: client.provider_name().to_owned(), model: request.model().to_owned() },
        };
        let may_trim = error.code == ErrorCode::ContextLengthExceeded
            && self.0.agent.0.context_overflow == ContextOverflow::DropOldestToolResults;
        let mut record = match may_trim.then(|| log.trimmed().next_count(log.transcript())).flatten() {
            Some(results) => self.record(Entry::Trimmed(results)),
            None => self.failed(log, error),
        };
        if usage.is_some() || output_bytes.is_some() {
            let usage = usage.unwrap_or_else(Usage::unreported);
            self.charge(&mut record, request, &origin, usage, output_bytes.unwrap_or_default());
        }
        record
    }

    fn charge(&self, record: &mut Record, request: &ChatRequest, origin: &Origin, usage: Usage, output_bytes: usize) {
        let exchange = Exchange { request, output_bytes, earlier: self.unreported() };
        let spend = charge::spend(&self.0.agent.0.client, origin, usage, &exchange);
        self.0.meter.charge(spend);
        if let Some(caller) = &self.0.caller {
            caller.add_usage(usage);
        }
        record.body.usage = Some(usage);
        record.body.spend = Some(spend);
    }
}

/// Models do fall silent once tools have done the work. With none done, or some failed, nothing has been answered.
fn may_fall_silent(log: &RunLog) -> bool {
    let mut results = log.open_calls().iter().filter_map(OpenCall::tool_result);
    let all_succeeded = !log.open_calls().is_empty() && results.all(|result| result.status == ResultStatus::Ok);
    all_succeeded || !log.turn_text().trim().is_empty()
}

fn is_blank(response: &ChatResponse) -> bool {
    response.output_text.trim().is_empty()
        && !response.message.parts().iter().any(|part| matches!(part.content, Content::File(_)))
}
