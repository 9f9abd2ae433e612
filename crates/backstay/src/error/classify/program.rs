//! Evidence in a program's exit status and in the end of its output.

use std::process::ExitStatus;

use super::symptom::Evidence::{self, Clear, Vague};
use super::symptom::Symptom::{AnswerLost, ConnectTimedOut, ServerError, TimedOut};
use super::words;

/// How a program failed.
pub(crate) struct FailedProgram<'a> {
    pub(crate) status: ExitStatus,
    /// Its command line, and the start of its script. They tell whose exit status it may have passed on.
    pub(crate) source: &'a str,
    /// The ends of its outputs.
    pub(crate) stdout: &'a str,
    pub(crate) stderr: &'a str,
}

impl FailedProgram<'_> {
    /// Whether it may have had its effect.
    pub(crate) fn leaves_outcome_unknown(&self) -> bool {
        // With no code, a signal ended it.
        let Some(code) = self.status.code() else { return true };
        let outputs = [self.stderr, self.stdout].map(without_quoted_source);
        // A script may make several requests, so only its last line can explain its exit status.
        let last_line = outputs.iter().find_map(|output| output.lines().next_back()).and_then(words::in_message);
        let in_status = match self.in_status(code) {
            // curl has one status for a time-out before and after it connected.
            Some(Clear(TimedOut)) if code == CURL_TIMED_OUT && last_line == Some(Clear(ConnectTimedOut)) => None,
            evidence => evidence.max(last_line),
        };
        let in_outputs = outputs.iter().map(|output| words::in_message(output).max(in_reported_exits(output)));
        in_outputs.chain([in_status]).flatten().any(Evidence::leaves_outcome_unknown)
    }

    fn in_status(&self, code: i32) -> Option<Evidence> {
        let names = |program| {
            let mut words =
                [self.source, self.stderr].into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
            words.any(|word| word == program)
        };
        let is_silent = self.stdout.trim().is_empty() && self.stderr.trim().is_empty();
        match code {
            // curl could not read or keep an answer that came.
            8 | 16 | 23 | 47 | 61 | 63 if names("curl") => Some(Clear(AnswerLost)),
            // wget has one status for every fault of the network, one for every 4xx and 5xx, and one for the protocol.
            4 | 8 if is_silent => Some(Vague(AnswerLost)),
            4 | 7 | 8 if names("wget") => Some(Vague(AnswerLost)),
            _ => in_any_programs_status(code),
        }
    }
}

const CURL_TIMED_OUT: i32 = 28;

/// Evidence in words such as "exit status 28", by which code reports the failure of a program that it ran.
pub(super) fn in_reported_exits(text: &str) -> Option<Evidence> {
    words::exit_codes(text).into_iter().filter_map(|code| in_any_programs_status(code.into())).max()
}

/// Scripts pass these statuses on, and little else uses them.
fn in_any_programs_status(code: i32) -> Option<Evidence> {
    match code {
        // The second is how `timeout` says that it stopped its program.
        CURL_TIMED_OUT | 124 => Some(Clear(TimedOut)),
        // A shell reports that a signal ended its program, or Windows that a program crashed.
        129..=159 | ..0 => Some(Clear(AnswerLost)),
        // curl got no answer, or a cut one.
        18 | 52 | 55 | 56 | 92 | 95 => Some(Clear(AnswerLost)),
        // `curl --fail` met a 4xx or a 5xx. Only its message tells which.
        22 => Some(Vague(ServerError)),
        _ => None,
    }
}

/// Leaves out stack frames, quoted source code and a usage message. In those, `timeout` is only a name.
fn without_quoted_source(output: &str) -> String {
    let mut kept = Vec::new();
    let mut in_block = false;
    let mut lines = output.lines().filter(|line| !line.trim().is_empty()).peekable();
    while let Some(line) = lines.next() {
        // Python's frames and a usage message go on in lines that are indented further.
        in_block = ["  File \"", "usage: ", "Usage: "].iter().any(|start| line.starts_with(start))
            || in_block && line.starts_with("    ");
        let is_frame = line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
        // Node and many compilers point at the source from the line below it.
        let is_source = lines.peek().is_some_and(|below| below.trim().bytes().all(|byte| byte == b'^'));
        if !(in_block || is_frame || is_source) {
            kept.push(line);
        }
    }
    kept.join("\n")
}
