//! Tools that are programs.

use std::io;
use std::pin::pin;
use std::process::ExitStatus;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::child::{Command, Group, LINGER, Pipes, Tail};
use super::{Output, Reply, Tool, ToolError};
use crate::model::Redactor;

/// Output past this is dropped as it is read.
const MOST_OUTPUT: usize = 16 * 1024 * 1024;

/// How `timeout` says that it stopped its program, and a shell that its program died of SIGHUP, SIGINT, SIGABRT,
/// SIGKILL, SIGSEGV or SIGTERM.
const KILLED_BEHIND_A_WRAPPER: [i32; 7] = [124, 129, 130, 134, 137, 139, 143];

impl Tool {
    /// Runs a program for each call. It gets the arguments as JSON on standard input, gives its result on standard
    /// output, and fails by its exit status. `BACKSTAY_RUN_ID` and `BACKSTAY_IDEMPOTENCY_KEY` are set.
    pub fn execute_command(self, command: Command) -> Self {
        self.handled_by(move |arguments, context| {
            let command = (command.clone())
                .open_env("BACKSTAY_RUN_ID", context.run_id())
                .open_env("BACKSTAY_IDEMPOTENCY_KEY", context.idempotency_key());
            async move { command.reply_to(&arguments, &context.site().redactor).await }
        })
    }
}

impl Command {
    /// Runs the program as a tool would be run, with `input` on standard input, and gives its standard output. More
    /// than 16 MiB of it is an error. Dropping the future ends the program.
    pub async fn run(&self, input: &Value) -> Result<String, ToolError> {
        match self.reply_to(input, &Redactor::default()).await? {
            Output::Text(text) => Ok(text),
            _ => Err(ToolError::unknown_outcome(format!("{self:?} wrote over {} MiB", MOST_OUTPUT >> 20))),
        }
    }

    async fn reply_to(&self, input: &Value, run_secrets: &Redactor) -> Reply {
        let (group, pipes) =
            self.spawn().map_err(|error| ToolError::failed(format!("cannot start {self:?}: {error}")))?;
        let abandoned = CancellationToken::new();
        let _when_dropped = abandoned.clone().drop_guard();
        let ended = tokio::spawn(attend(group, pipes, format!("{input}\n"), abandoned)).await;
        let lost = |error| ToolError::unknown_outcome(format!("lost track of {self:?}: {error}"));
        let Ending { status, output, complaints } = ended.unwrap_or_else(|error| Err(error.into())).map_err(lost)?;

        // The run's own secrets stay in, for dependants. The run removes them before the model reads the result.
        let text =
            || self.secrets().redact(String::from_utf8_lossy(&output).trim_end_matches(['\r', '\n'])).into_owned();
        if status.success() {
            return Ok(if output.len() > MOST_OUTPUT { Output::Overflowed(text()) } else { Output::Text(text()) });
        }
        let said = Some(complaints.text(&self.secrets().and(run_secrets)))
            .filter(|said| !said.is_empty())
            .unwrap_or_else(text);
        let message = format!("{self:?} ended with {status}{}{said}", if said.is_empty() { "" } else { ": " });
        let was_killed = status.code().is_none_or(|code| KILLED_BEHIND_A_WRAPPER.contains(&code));
        Err(if was_killed { ToolError::unknown_outcome(message) } else { ToolError::failed(message) })
    }
}

struct Ending {
    status: ExitStatus,
    /// One byte more than the limit if there was more.
    output: Vec<u8>,
    complaints: Tail,
}

/// Outlives an abandoned call and keeps the pipes open, so that a program which logs as it cleans up is not cut short.
async fn attend(mut group: Group, pipes: Pipes, input: String, abandoned: CancellationToken) -> io::Result<Ending> {
    let Pipes { mut stdin, mut stdout, stderr } = pipes;
    let (mut output, complaints) = (Vec::new(), Tail::default());
    let status = {
        // A program may exit without reading its input, so a broken pipe is no failure.
        let feed = async move { stdin.write_all(input.as_bytes()).await.is_ok() };
        let output_ended = CancellationToken::new();
        let collect = async {
            let _at_the_end = output_ended.clone().drop_guard();
            (&mut stdout).take(MOST_OUTPUT as u64 + 1).read_to_end(&mut output).await?;
            tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await
        };
        let mut pipes = pin!(async { tokio::join!(feed, collect, complaints.drain(stderr)).1 });
        let mut life = pin!(async {
            // A filter such as `tee` may still be forwarding the output when the program exits.
            let has_said_all = async {
                let _ = group.leader_exited().await;
                let _ = tokio::time::timeout(LINGER, output_ended.cancelled()).await;
            };
            if abandoned.run_until_cancelled(has_said_all).await.is_none() {
                group.end().await;
            }
            group.wait().await
        });
        let (status, read) = tokio::select! {
            biased;
            status = &mut life => (status, tokio::time::timeout(LINGER, pipes).await.unwrap_or(Ok(0))),
            read = &mut pipes => (life.await, read),
        };
        read.and(status)?
    };
    Ok(Ending { status, output, complaints })
}
