//! What a batch says when it stops.

use backstay::{Error, ErrorCode, Result};
use serde_json::json;

use super::Args;
use super::progress::Tally;
use crate::console::{Console, text};
use crate::failure::{Failure, Outcome};

pub fn report(
    ended: Result<()>,
    tally: &Tally,
    first_failure: Option<(usize, Error)>,
    args: &Args,
    console: &Console,
) -> Outcome {
    let go_on = format!("the same command{} goes on from here", if args.restart { " without --restart" } else { "" });
    let Tally { rows, succeeded, failed, waiting, remaining, usage } = tally;
    let counts = [(failed, "failed"), (waiting, "waiting"), (remaining, "to do")].into_iter();
    let others: String =
        counts.filter(|(count, _)| **count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    let summary = format!("{succeeded} of {} succeeded{others}", text::count(*rows, "row"));
    console.note(&format!("{summary} · {} · {}", text::spent(usage), args.out.display()));

    let mut fields = json!(tally).as_object().cloned().unwrap_or_default();
    let (status, error, advice) = match (ended, first_failure) {
        (Err(error), _) if error.code == ErrorCode::Cancelled => {
            ("stopped", Error::new(error.code, "the batch was stopped"), go_on)
        }
        (Err(error), _) if error.code == ErrorCode::BudgetExceeded => {
            ("stopped", error, format!("raise --budget-tokens or --budget-usd, and {go_on}"))
        }
        (Err(error), _) => {
            console.note(&format!("once the fault below is mended, {go_on}"));
            fields.insert("status".into(), "stopped".into());
            return Err(Failure::Work { error, fields });
        }
        (Ok(()), Some((row, mut error))) => {
            error.message =
                format!("{} failed; the first is row {row}: {}", text::count(*failed, "row"), error.message);
            let flag = if args.restart { "in place of --restart, " } else { "" };
            ("failed", error, format!("{flag}--retry-failed tries them again, and --update takes a mended input"))
        }
        (Ok(()), None) if *waiting > 0 => {
            let error = Error::new(ErrorCode::Waiting, format!("rows that wait for a person: {waiting}"));
            ("waiting", error, format!("decide with `backstay runs approve` or `deny` and a row's run_id; {go_on}"))
        }
        (Ok(()), None) => {
            fields.insert("status".into(), "succeeded".into());
            return if console.wants_json() { console.json(&fields) } else { Ok(()) };
        }
    };
    console.error(&error.to_string(), &[], Some(&advice));
    if console.wants_json() {
        fields.extend([("status".into(), status.into()), ("error".into(), error.to_json())]);
        console.json(&fields)?;
    }
    // A row that a person cancelled is a failed row, and must not give the exit status of Ctrl-C.
    Err(Failure::Reported(if status == "failed" { ErrorCode::InvalidRequest } else { error.code }))
}
