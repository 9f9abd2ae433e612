//! What the user is told of a failure: the error, where it happened, and what to do about it.

use std::io;
use std::process::ExitCode;

use backstay::{Bound, Error, ErrorCode};

use super::Console;
use crate::failure::Failure;

impl Console {
    /// Tells the user, and gives the exit status.
    pub fn report(&self, failure: Failure) -> ExitCode {
        let exit_code = failure.exit_code();
        match failure {
            Failure::Reported(_) => {}
            // The reader has seen enough.
            Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            Failure::Output(error) => self.error(&format!("cannot write the output: {error}"), &[], None),
            Failure::Work { error, mut fields } => {
                self.error(&error.to_string(), &details(&error), advice(&error).as_deref());
                if self.wants_json() {
                    fields.insert("error".into(), error.to_json());
                    // The exit status of the failure says more than that of a closed pipe would.
                    let _ = self.json(&fields);
                }
            }
        }
        exit_code
    }
}

/// The root cause, if the message lacks it, and where in a run it happened.
fn details(error: &Error) -> Vec<String> {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    let cause = causes.last().map(ToString::to_string).filter(|cause| !error.message.contains(cause));
    let place = match (error.context.step, &error.context.tool) {
        (Some(step), Some(tool)) => Some(format!("at step {step}, in {tool}")),
        (Some(step), None) => Some(format!("at step {step}")),
        (None, _) => None,
    };
    cause.map(|cause| format!("caused by: {cause}")).into_iter().chain(place).collect()
}

fn advice(error: &Error) -> Option<String> {
    if let Some(bound) = error.context.bound {
        return Some(raise(bound.name, bound.source == backstay::model::BoundSource::Tool));
    }
    if let Some(secs) = error.retry_after_secs.filter(|_| error.retryable) {
        return Some(format!("the provider asks for {secs} s before the next request; try again then"));
    }
    let advice = match error.code {
        // These come from an MCP server, whose message names the setting to check.
        ErrorCode::AuthFailed | ErrorCode::Timeout | ErrorCode::Transport if error.provider.is_none() => return None,
        ErrorCode::InvalidRequest if error.provider.is_none() => return None,
        ErrorCode::AuthFailed => "set the key's variable to a valid key; --api-key-env or api_key_env names another",
        ErrorCode::RateLimited => "try again later, or set requests_per_minute or fallbacks in the manifest",
        ErrorCode::QuotaExceeded => "add credit at the provider or wait for the quota to renew; a retry will not help",
        ErrorCode::ProviderServerError | ErrorCode::Timeout => {
            "the fault is the provider's; try again, raise --max-retries, or list fallbacks in the manifest"
        }
        ErrorCode::Transport => "check that the server is running, and that the base URL and any proxy are right",
        ErrorCode::InvalidRequest => "check the model's name, the base URL and the settings that the message names",
        ErrorCode::ContextLengthExceeded => {
            "shorten the input, use a model with a larger window, or set context_overflow in the manifest"
        }
        ErrorCode::StreamProtocol => "what was printed is not a whole answer; try again",
        ErrorCode::InvalidResponse => about_reply(error),
        ErrorCode::UnknownTool | ErrorCode::InvalidToolArgs | ErrorCode::ToolExecutionFailed => {
            "mend the tool or its description; with tool_error_policy = \"continue\" the model may recover by itself"
        }
        ErrorCode::MaxStepsExceeded => "raise max_steps, or look at the calls above for a loop",
        ErrorCode::BudgetExceeded => "raise the agent's budget in the manifest, or ask for less",
        ErrorCode::UnsupportedOperation => "choose a provider that has this operation",
        ErrorCode::Storage => {
            "check the store's path or server, its permissions and free disk, and that no process on it is frozen"
        }
        _ => return None,
    };
    Some(advice.to_owned())
}

/// The finish reason is the provider's own word: `length`, `max_tokens`, `MAX_TOKENS` and so on.
fn about_reply(error: &Error) -> &'static str {
    match error.context.finish_reason.as_deref().map(str::to_ascii_lowercase) {
        Some(reason) if reason.contains("length") || reason.contains("token") => "raise --max-output-tokens",
        _ if error.context.schema_mismatch => "make the schema simpler, raise max_repairs, or use a stronger model",
        Some(_) => "what was printed is not a whole answer; reword the prompt, or try another model",
        None => "try again; if it persists, check that --provider matches the server's protocol",
    }
}

fn raise(bound: Bound, set_on_tool: bool) -> String {
    let setting = match bound {
        _ if set_on_tool => {
            format!("the tool's {}", if bound == Bound::ToolExecution { "timeout" } else { bound.name() })
        }
        Bound::Wire => "--timeout".to_owned(),
        Bound::Stall => "--stall-timeout".to_owned(),
        Bound::TotalExecution => "--total-timeout".to_owned(),
        Bound::Connect => {
            return "check the base URL, the network and any proxy, or raise --connect-timeout".to_owned();
        }
        _ => format!("the agent's {bound}"),
    };
    format!("if the work really needs longer, raise {setting}")
}
