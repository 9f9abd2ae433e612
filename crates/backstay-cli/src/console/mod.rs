//! All that the command prints. Results go to standard output, and progress and errors to standard error.

pub mod progress;
mod question;
mod report;
mod run;
mod table;
pub mod text;

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::failure::{CommandResult, Failure};
use text::{printable, printable_json};

const QUIET: Style = Style::new().dimmed();
const ACTIVE: Style = AnsiColor::Cyan.on_default();
const WARNING: Style = AnsiColor::Yellow.on_default();
const ERROR: Style = AnsiColor::Red.on_default().bold();

/// The process's two outputs. Nothing written through it can carry an escape sequence.
#[derive(Clone, Debug)]
pub struct Console {
    json: bool,
    quiet: bool,
    /// The answer goes to a terminal, which progress shares.
    live: bool,
    /// Standard error is a terminal that can erase a line.
    erases: bool,
    line: Arc<Mutex<Line>>,
}

/// What is on the cursor's line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Line {
    #[default]
    Empty,
    /// Part of the answer.
    Answer,
    /// A status, which the next output replaces.
    Status,
    /// A question that has no answer yet.
    Question,
}

impl Console {
    pub fn new(json: bool, quiet: bool) -> Self {
        let live = !json && io::stdout().is_terminal();
        let erases = io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { json, quiet, live, erases, line: Arc::default() }
    }

    /// Whether standard output must be one JSON object.
    pub fn wants_json(&self) -> bool {
        self.json
    }

    /// Whether progress is unwanted.
    pub fn is_quiet(&self) -> bool {
        self.quiet
    }

    /// Whether a person reads the answer as it comes.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Prints a value as one line of JSON.
    pub fn json(&self, value: &impl Serialize) -> CommandResult {
        let json = serde_json::to_string(value).map_err(|error| Failure::Output(error.into()))?;
        self.line(&printable_json(&json))
    }

    /// Prints a whole result, and ends its line.
    pub fn line(&self, text: &str) -> CommandResult {
        self.piece(text)?;
        self.end_line()
    }

    /// Prints more of a result.
    pub fn piece(&self, text: &str) -> CommandResult {
        let text = printable(text);
        if text.is_empty() {
            return Ok(());
        }
        let mut line = self.erase_status();
        *line = if text.ends_with('\n') { Line::Empty } else { Line::Answer };
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(Failure::Output)
    }

    /// Ends the result's line, if one is open.
    pub fn end_line(&self) -> CommandResult {
        let open = *self.cursor() == Line::Answer;
        if open { self.piece("\n") } else { Ok(()) }
    }

    /// Says what the command is waiting for, until the next output.
    pub fn status(&self, text: &str) {
        if self.erases && !self.quiet && *self.cursor() != Line::Answer {
            *self.erase_status() = Line::Status;
            to_stderr(&format!("{QUIET}{}{QUIET:#}", text::one_line(text, 60)));
        }
    }

    /// Prints a line of progress that needs no attention.
    pub fn note(&self, text: &str) {
        self.progress(QUIET, text);
    }

    /// Prints a line of progress about something that went wrong.
    pub fn warn(&self, text: &str) {
        self.progress(WARNING, text);
    }

    /// Prints to standard error what `--quiet` must not hide.
    pub fn tell(&self, text: &str) {
        self.aside(&format!("{}\n", printable(text)));
    }

    /// Prints a failure, what explains it and what to do about it.
    pub fn error(&self, summary: &str, details: &[String], advice: Option<&str>) {
        let indented = |text: &str| printable(text).replace('\n', "\n  ");
        let mut report = format!("{ERROR}error:{ERROR:#} {}\n", indented(summary));
        report.extend(details.iter().map(|detail| format!("  {}\n", indented(detail))));
        report.extend(advice.map(|advice| format!("{ACTIVE}help:{ACTIVE:#} {advice}\n")));
        self.aside(&report);
    }

    fn progress(&self, style: Style, text: &str) {
        if !self.quiet {
            self.aside(&format!("{style}{}{style:#}\n", printable(text)));
        }
    }

    /// Writes to standard error from the start of a line.
    fn aside(&self, styled: &str) {
        let mut line = self.erase_status();
        if self.live && *line == Line::Answer {
            *line = Line::Empty;
            let _ = io::stdout().write_all(b"\n");
        } else if *line == Line::Question {
            *line = Line::Empty;
            to_stderr("\n");
        }
        to_stderr(styled);
    }

    fn erase_status(&self) -> MutexGuard<'_, Line> {
        let mut line = self.cursor();
        if *line == Line::Status {
            *line = Line::Empty;
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
        line
    }

    fn cursor(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `anstream` strips the colours where they are unwanted. Losing progress is no reason to stop the work, so errors are ignored.
fn to_stderr(styled: &str) {
    let _ = anstream::stderr().write_all(styled.as_bytes());
}
