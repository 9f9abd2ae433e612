//! Evidence in a program's exit status and in the end of its standard error.

use std::process::ExitStatus;

use super::symptom::Evidence::{self, Clear, Vague};
use super::symptom::Symptom::{AnswerLost, ServerError, TimedOut};
use super::words;

/// How many lines at the end of standard error are read for the cause. Earlier ones are the program's log.
const LAST_LINES: usize = 20;

/// Whether a program that failed may have had its effect. `command_line` is the program and its arguments.
pub(crate) fn exit_leaves_outcome_unknown(status: ExitStatus, command_line: &str, stderr: &str) -> bool {
    // A signal ended it.
    let Some(code) = status.code() else { return true };
    let evidence = in_exit_code(code, command_line, stderr).max(words::in_message(&last_lines(stderr)));
    evidence.is_some_and(Evidence::leaves_outcome_unknown)
}

fn in_exit_code(code: i32, command_line: &str, stderr: &str) -> Option<Evidence> {
    let runs = |program| {
        let mut words = [command_line, stderr].into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
        words.any(|word| word == program)
    };
    match code {
        // `timeout` stopped its program.
        124 => Some(Clear(TimedOut)),
        // A shell reports that a signal ended its program, or Windows that a program crashed.
        129..=159 | ..0 => Some(Clear(AnswerLost)),
        // Scripts pass curl's status on, and little else uses these. curl also gives 28 when it cannot connect in time.
        28 => Some(Vague(TimedOut)),
        18 | 52 | 55 | 56 | 92 | 95 => Some(Clear(AnswerLost)),
        // `curl --fail` met a 4xx or a 5xx. Only its message tells which.
        22 if runs("curl") || stderr.trim().is_empty() => Some(Vague(ServerError)),
        // curl could not read or keep an answer that came.
        8 | 16 | 23 | 47 | 61 | 63 if runs("curl") => Some(Clear(AnswerLost)),
        // wget has one status for every fault of the network, one for the protocol's, and one for every 4xx and 5xx.
        4 | 7 | 8 if runs("wget") => Some(Vague(AnswerLost)),
        _ => None,
    }
}

/// The last lines that are not part of a stack trace. A trace quotes source code, in which `timeout` is only a name.
fn last_lines(stderr: &str) -> String {
    let mut lines = Vec::new();
    let mut in_python_frame = false;
    for line in stderr.lines() {
        in_python_frame = line.starts_with("  File \"") || in_python_frame && line.starts_with("    ");
        let is_frame = in_python_frame || line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
        if !is_frame && !line.trim().is_empty() {
            lines.push(line);
        }
    }
    lines.split_off(lines.len().saturating_sub(LAST_LINES)).join("\n")
}
