//! Asks the person at the terminal about the calls that a run waits on.

use backstay::agent::{Decision, PendingCall, SuspendedRun};
use backstay::{CancellationToken, Error, ErrorCode, Result};
use jiff::Timestamp;

use crate::console::{Console, text};
use crate::failure::configuration;

/// Decides on each pending call, or on none once `approval_timeout` has passed, which resuming then reports.
pub async fn decide(run: &mut SuspendedRun, console: &Console, token: &CancellationToken) -> Result<()> {
    let person = std::env::var("USER").unwrap_or_else(|_| "terminal".to_owned());
    for pending in run.pending() {
        if !console.can_ask() {
            let name = &pending.call.name;
            return Err(configuration(format!(
                "`{name}` needs a person's approval and was not run, as there is no terminal to ask in"
            )));
        }
        let left = run.expires_at().and_then(|end| end.duration_since(Timestamp::now()).try_into().ok());
        let answer = tokio::time::timeout(left.unwrap_or_default(), ask(&pending, console));
        match token.run_until_cancelled(answer).await {
            Some(Ok(Some(decision))) => run.decide(&pending.id, decision, &person)?,
            Some(Err(_)) => return Ok(()),
            None | Some(Ok(None)) => {
                let message = format!("cancelled at the question; `{}` was not run", pending.call.name);
                return Err(Error::new(ErrorCode::Cancelled, message));
            }
        }
    }
    Ok(())
}

/// `None` at the end of input.
async fn ask(pending: &PendingCall, console: &Console) -> Option<Decision> {
    // In full: what is not shown cannot be approved.
    let arguments = format!("{:#}", pending.call.arguments);
    let mut question = format!("The model asks to run {} {}\n", pending.call.name, text::printable_json(&arguments));
    loop {
        let answer = console.ask(&format!("{question}Run it? [y]es, [n]o, [e]dit the arguments:")).await?;
        question.clear();
        match answer.to_lowercase().as_str() {
            "y" | "yes" => return Some(Decision::Approve),
            "n" | "no" => {
                return Some(Decision::Deny { reason: console.ask("A reason for the model, if any:").await? });
            }
            "e" | "edit" => match serde_json::from_str(&console.ask("The arguments, as JSON on one line:").await?) {
                Ok(arguments) => return Some(Decision::Edit { arguments: serde_json::Value::Object(arguments) }),
                Err(error) => question = format!("That is not a JSON object: {error}\n"),
            },
            _ => {}
        }
    }
}
