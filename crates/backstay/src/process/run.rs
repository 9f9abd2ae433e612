//! Runs a program once: JSON in, text out.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::command::Command;
use super::group::ProcessGroup;
use super::shortage::{ShortageBackoff, is_shortage};
use super::start::Pipes;
use super::stderr::{PIPE_GRACE, StderrTail};
use crate::error::{FailedProgram, ToolError};
use crate::secret::Redactor;

/// Output past this is dropped as it is read.
const MOST_OUTPUT: usize = 16 * 1024 * 1024;

/// How long standard output may stay open with nothing on it, once the program has exited.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// How much of a failed program's standard output, and of its script, is read for the cause.
const READ_FOR_CAUSE: usize = 64 * 1024;

/// Stands for the time left when a program with no time-out waits out a shortage.
const TIME_TO_START: Duration = Duration::from_secs(60);

/// The standard output of a program that succeeded.
pub(crate) enum Stdout {
    Whole(String),
    /// The start of an output whose rest was dropped.
    Cut(String),
}

impl Command {
    /// Runs the program as a tool would be run, with `input` on standard input, and gives its standard output. More
    /// than 16 MiB of it is an error. Dropping the future ends the program.
    pub async fn run(&self, input: &Value) -> Result<String, ToolError> {
        self.whole(self.output(input, &Redactor::default(), None).await?)
    }

    /// Like [`run`](Self::run), but the program is ended after `timeout`, even if this process is frozen by then.
    pub async fn run_with_timeout(&self, input: &Value, timeout: Duration) -> Result<String, ToolError> {
        let no_secrets = Redactor::default();
        let output = self.output(input, &no_secrets, Instant::now().checked_add(timeout));
        let late = |_| ToolError::unknown_outcome(format!("{self:?} did not finish within {timeout:?}"));
        self.whole(tokio::time::timeout(timeout, output).await.map_err(late)??)
    }

    fn whole(&self, stdout: Stdout) -> Result<String, ToolError> {
        match stdout {
            Stdout::Whole(text) => Ok(self.secrets().redact(&text).into_owned()),
            Stdout::Cut(_) => Err(ToolError::unknown_outcome(format!("{self:?} wrote over {} MiB", MOST_OUTPUT >> 20))),
        }
    }

    /// Runs the program. The caller drops the future at `deadline`, and the guard kills the program if it cannot.
    pub(crate) async fn output(
        &self,
        input: &Value,
        run_secrets: &Redactor,
        deadline: Option<Instant>,
    ) -> Result<Stdout, ToolError> {
        let unstartable = |error| ToolError::failed(format!("cannot start {self:?}: {error}"));
        let (group, pipes) = self.start_when_there_is_room(deadline).await.map_err(unstartable)?;
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.clone().drop_guard();
        let joined = tokio::spawn(supervise(group, pipes, format!("{input}\n"), stop)).await;
        let lost = |error| ToolError::unknown_outcome(format!("lost track of {self:?}: {error}"));
        let Exit { status, stdout, stderr } = joined.unwrap_or_else(|error| Err(error.into())).map_err(lost)?;
        let Some(stdout) = stdout else {
            return Err(ToolError::unknown_outcome(format!(
                "{self:?} ended with {status}, but a process that it started held its standard output open and silent \
                 for {LONGEST_SILENCE:?}, so the output may not be whole. Start that process with `>/dev/null`"
            )));
        };

        // Secrets stay in a result, for dependants. The run removes them before the model reads it.
        let text = String::from_utf8_lossy(&stdout).trim_end_matches(['\r', '\n']).to_owned();
        match status.success() {
            true if stdout.len() > MOST_OUTPUT => Ok(Stdout::Cut(text)),
            true => Ok(Stdout::Whole(text)),
            false => Err(self.failure(status, &text, &stderr, run_secrets)),
        }
    }

    /// The error quotes standard error, or standard output if there is nothing on standard error.
    fn failure(&self, status: ExitStatus, stdout: &str, stderr: &StderrTail, run_secrets: &Redactor) -> ToolError {
        let end_of_stdout = stdout.ceil_char_boundary(stdout.len().saturating_sub(READ_FOR_CAUSE));
        let failed = FailedProgram {
            status,
            source: &self.source(),
            stdout: stdout.get(end_of_stdout..).unwrap_or_default(),
            stderr: &stderr.unredacted(),
        };
        let secrets = self.secrets().and(run_secrets);
        let quote = match stderr.quote(&secrets) {
            quote if quote.is_empty() => secrets.redact(stdout).into_owned(),
            quote => quote,
        };
        let colon = if quote.is_empty() { "" } else { ": " };
        ToolError::new(format!("{self:?} ended with {status}{colon}{quote}"), failed.leaves_outcome_unknown())
    }

    /// The command line, and the start of any script that its first words name.
    fn source(&self) -> String {
        const WORDS_BEFORE_ARGUMENTS: usize = 3;
        let words = || [&self.program].into_iter().chain(&self.arguments);
        let mut source = words().flat_map(|word| [word.as_encoded_bytes(), b" "]).collect::<Vec<_>>().concat();
        let folder = self.folder.as_deref().unwrap_or(Path::new(""));
        for path in words().take(WORDS_BEFORE_ARGUMENTS).map(|word| folder.join(word)).filter(|path| path.is_file()) {
            let _ = File::open(path).and_then(|script| script.take(READ_FOR_CAUSE as u64).read_to_end(&mut source));
        }
        String::from_utf8_lossy(&source).into_owned()
    }

    async fn start_when_there_is_room(&self, deadline: Option<Instant>) -> io::Result<(ProcessGroup, Pipes)> {
        let time_left = || deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut backoff = ShortageBackoff::within(time_left().unwrap_or(TIME_TO_START));
        loop {
            // This process may have been frozen until after the deadline.
            if time_left() == Some(Duration::ZERO) {
                return Err(io::Error::other("it has no time left"));
            }
            match self.start(time_left()) {
                Err(error) if is_shortage(&error) && backoff.wait().await => {}
                started => return started,
            }
        }
    }
}

struct Exit {
    status: ExitStatus,
    /// `None` if its end never came.
    stdout: Option<Vec<u8>>,
    stderr: StderrTail,
}

/// Feeds the program, reads its output, and ends its group at `stop`. It outlives the call and keeps the pipes open, so
/// that a program which logs as it cleans up is not cut short.
async fn supervise(mut group: ProcessGroup, pipes: Pipes, input: String, stop: CancellationToken) -> io::Result<Exit> {
    let Pipes { gate, mut stdout, stderr } = pipes;
    let mut output = Ok(None);
    let tail = StderrTail::default();
    let status = {
        let exited = CancellationToken::new();
        let output_read = CancellationToken::new();
        let feed = async { drop(gate.open(&input).await) };
        let read = async {
            output = read_output(&mut stdout, &exited).await;
            output_read.cancel();
        };
        let mut pipes = pin!(async { tokio::join!(feed, read, tail.drain(stderr)) });
        let mut ended = pin!(async {
            let finished = async {
                let _ = group.leader_exited().await;
                exited.cancel();
                output_read.cancelled().await;
            };
            if stop.run_until_cancelled(finished).await.is_none() {
                group.end().await;
            }
            group.wait().await
        });
        tokio::select! {
            biased;
            status = &mut ended => {
                let _ = tokio::time::timeout(PIPE_GRACE, pipes).await;
                status
            }
            _ = &mut pipes => ended.await,
        }
    };
    Ok(Exit { status: status?, stdout: output?, stderr: tail })
}

/// Reads to the end, and keeps one byte more than the limit if there was more. `None` if the end does not come.
///
/// A filter such as `tee` may still be forwarding the output when the program has `exited`. Nothing tells it from a
/// daemon that will hold the pipe for ever, so only the end of the pipe says that the output is whole.
async fn read_output(pipe: &mut ChildStdout, exited: &CancellationToken) -> io::Result<Option<Vec<u8>>> {
    let mut output = Vec::new();
    loop {
        let silence = async {
            exited.cancelled().await;
            tokio::time::sleep(LONGEST_SILENCE).await;
        };
        output.reserve(8 * 1024);
        tokio::select! {
            biased;
            read = pipe.read_buf(&mut output) => match read? {
                0 => return Ok(Some(output)),
                _ => output.truncate(MOST_OUTPUT + 1),
            },
            () = silence => return Ok(None),
        }
    }
}
