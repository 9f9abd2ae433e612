//! What a batch says when it stops.

use std::path::Path;

use backstay::{Error, ErrorCode, Result};
use serde_json::json;

use super::progress::Tally;
use crate::console::{Console, text};
use crate::failure::{Failure, Outcome};

const GO_ON: &str = "the same command goes on from here";

pub fn report(
    ended: Result<()>,
    tally: &Tally,
    first_failure: Option<(usize, Error)>,
    out: &Path,
    console: &Console,
) -> Outcome {
    let Tally { rows, succeeded, failed, waiting, remaining, usage } = tally;
    let counts = [(failed, "failed"), (waiting, "waiting"), (remaining, "to do")].into_iter();
    let others: String =
        counts.filter(|(count, _)| **count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    let summary = format!("{succeeded} of {} succeeded{others}", text::count(*rows, "row"));
    console.note(&format!("{summary} · {} · {}", text::spent(usage), out.display()));

    let mut fields = json!(tally).as_object().cloned().unwrap_or_default();
    let (status, error, advice) = match (ended, first_failure) {
        (Err(error), _) if error.code == ErrorCode::Cancelled => {
            ("stopped", Error::new(error.code, "the batch was stopped"), GO_ON.to_owned())
        }
        (Err(error), _) if error.code == ErrorCode::BudgetExceeded => {
            ("stopped", error, format!("raise --budget-tokens or --budget-usd, and {GO_ON}"))
        }
        (Err(error), _) => {
            console.note(&format!("once the fault below is mended, {GO_ON}"));
            fields.insert("status".into(), "stopped".into());
            return Err(Failure::Work { error, fields });
        }
        (Ok(()), Some((row, mut error))) => {
            error.message =
                format!("{} failed; the first is row {row}: {}", text::count(*failed, "row"), error.message);
            let advice = "--retry-failed tries them again; after mending the input, add --update";
            ("failed", error, advice.to_owned())
        }
        (Ok(()), None) if *waiting > 0 => {
            let error = Error::new(ErrorCode::Waiting, format!("rows that wait for a person: {waiting}"));
            ("waiting", error, format!("decide with `backstay runs approve` or `deny` and a row's run_id; {GO_ON}"))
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
    Err(Failure::Reported(error.code))
}
