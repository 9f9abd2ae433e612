//! What a batch says when it stops.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use backstay::{Error, ErrorCode, Result};
use serde_json::json;

use super::Args;
use super::output::Line;
use super::progress::Tally;
use crate::console::{Console, text};
use crate::failure::{CommandResult, Failure};

/// How the rows that have no answer failed.
#[derive(Default)]
pub struct Failures {
    /// The earliest row that failed, and its error.
    first: Option<(usize, Error)>,
    by_code: BTreeMap<String, u64>,
    /// The rows that are malformed in the input, and so have no run.
    malformed: u64,
    /// The rows that had begun when the batch stopped, and whose runs failed for that.
    pub cut_short: usize,
}

impl Failures {
    pub fn add(&mut self, line: &Line, error: Error) {
        *self.by_code.entry(error.code.to_string()).or_default() += 1;
        self.malformed += u64::from(line.run_id.is_none());
        if self.first.as_ref().is_none_or(|(first, _)| line.row < *first) {
            self.first = Some((line.row, error));
        }
    }

    /// Such as " (2 Timeout, 1 InvalidRequest)".
    fn codes(&self) -> String {
        let mut codes = Vec::from_iter(&self.by_code);
        codes.sort_by_key(|&(_, count)| Reverse(count));
        let codes: Vec<_> = codes.into_iter().map(|(code, count)| format!("{count} {code}")).collect();
        if codes.is_empty() { String::new() } else { format!(" ({})", codes.join(", ")) }
    }

    fn advice(&self, failed: u64, args: &Args) -> String {
        let rerun = |flag| format!("rerun with {flag}{}", if args.restart { " in place of --restart" } else { "" });
        let rows = |count| text::count(count, "row");
        let (asked, malformed) = (failed - self.malformed, self.malformed);
        let advice = [
            (asked > 0).then(|| format!("to try the {} that failed again, {}", rows(asked), rerun("--retry-failed"))),
            (malformed > 0)
                .then(|| format!("mend the input's {} at fault, and {}", rows(malformed), rerun("--update"))),
        ];
        advice.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

pub fn report(
    ended: Result<()>,
    tally: &Tally,
    skipped: &[u64],
    failures: Failures,
    args: &Args,
    console: &Console,
) -> CommandResult {
    let go_on = format!("the same command{} goes on from here", if args.restart { " without --restart" } else { "" });
    let Tally { rows, succeeded, failed, waiting, remaining, with_unknown_outcomes, usage } = tally;
    let codes = failures.codes();
    let for_failed = failures.advice(*failed, args);
    let counts = [(failed, &*format!("failed{codes}")), (waiting, "waiting"), (remaining, "to do")];
    let others: String =
        counts.iter().filter(|(count, _)| **count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    let summary = format!("{succeeded} of {} succeeded{others}", text::count(*rows, "row"));
    console.note(&format!("{summary} · {} · {}", text::spent(usage), args.out.display()));

    if *with_unknown_outcomes > 0 {
        let rows = text::count(*with_unknown_outcomes, "row");
        console.warn(&format!("! {rows} had a call whose outcome is unknown; see `unknown_outcomes` in the output"));
    }
    if failures.cut_short > 0 {
        let rows = text::count(failures.cut_short as u64, "row");
        console.note(&format!(
            "of those to do, the stop cut {rows} short, which `runs list` shows as failed until the batch goes on"
        ));
    }
    if ended.is_err() && *failed > 0 {
        console.note(&for_failed);
    }

    let mut fields = json!(tally).as_object().cloned().unwrap_or_default();
    fields.extend([("failures".into(), json!(failures.by_code)), ("cut_short".into(), failures.cut_short.into())]);
    fields.insert("skipped_lines".into(), skipped.into());
    let (status, error, advice) = match (ended, failures.first) {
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
                format!("{} failed{codes}; the first is row {row}: {}", text::count(*failed, "row"), error.message);
            ("failed", error, for_failed)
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
