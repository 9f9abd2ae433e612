//! Asks the person at the terminal about the calls that a run waits on.

use backstay::agent::{Decision, PendingCall, SuspendedRun};
use backstay::{CancellationToken, Error, ErrorCode, Result, Store};
use jiff::Timestamp;

use crate::console::{Console, text};

/// Who is taken to decide.
pub fn person() -> String {
    let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
    ["SUDO_USER", "USER", "LOGNAME", "USERNAME"].into_iter().find_map(named).unwrap_or_else(|| "terminal".to_owned())
}

/// Decides on each pending call, or on none once `approval_timeout` has passed, which resuming then reports.
pub async fn decide(run: &SuspendedRun, store: &Store, console: &Console, token: &CancellationToken) -> Result<()> {
    for mut pending in run.pending() {
        loop {
            let left = run.expires_at().and_then(|end| end.duration_since(Timestamp::now()).try_into().ok());
            let answer = tokio::time::timeout(left.unwrap_or_default(), ask(&pending, console));
            let decision = match token.run_until_cancelled(answer).await {
                Some(Ok(Some(decision))) => decision,
                Some(Err(_)) => return Ok(()),
                None | Some(Ok(None)) => {
                    store.cancel(run.run_id()).await?;
                    let message = format!("cancelled at the question; `{}` was not run", pending.call.name);
                    return Err(Error::new(ErrorCode::Cancelled, message));
                }
            };
            match store.decide(run.run_id(), &pending.id, decision, &person()).await {
                Ok(()) => break,
                // Somebody else was first.
                Err(error) if error.is_conflict() => {
                    console.tell(&format!("That answer does not count: {}", error.message));
                    break;
                }
                // The edit does not fit, so the call still waits.
                Err(error) if error.code == ErrorCode::InvalidRequest && !error.is_not_found() => {
                    pending.cause = Some(error.message.clone());
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

/// `None` at the end of input.
async fn ask(pending: &PendingCall, console: &Console) -> Option<Decision> {
    // In full: what is not shown cannot be approved.
    let arguments = format!("{:#}", pending.call.arguments);
    let mut question =
        pending.cause.iter().map(|cause| format!("{}\n", text::one_line(cause, 1000))).collect::<String>();
    question += &format!("The model asks to run {} {}\n", pending.call.name, text::printable_json(&arguments));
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
