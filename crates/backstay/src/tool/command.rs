//! Tools that are programs.

use std::io;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdout;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::child::{Command, Group, LINGER, Pipes, Tail};
use super::{Output, Reply, Tool, ToolError};
use crate::secret::Redactor;

/// Output past this is dropped as it is read.
const MOST_OUTPUT: usize = 16 * 1024 * 1024;

/// How long standard output may stay open with nothing on it, once the program has exited.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// How long [`Command::run`] waits for the system to have room for a process.
const LONGEST_SHORTAGE: Duration = Duration::from_secs(30);

/// How `timeout` says that it stopped its program, and a shell that its program died of SIGHUP, SIGINT, SIGABRT,
/// SIGKILL, SIGSEGV or SIGTERM.
const KILLED_BEHIND_A_WRAPPER: [i32; 7] = [124, 129, 130, 134, 137, 139, 143];

impl Tool {
    /// Runs a program for each call. It gets the arguments as JSON on standard input, gives its result on standard
    /// output, and fails by its exit status. `BACKSTAY_RUN_ID` and `BACKSTAY_IDEMPOTENCY_KEY` are set.
    pub fn execute_command(self, command: Command) -> Self {
        self.with_secrets(command.secrets()).handled_by(move |arguments, context| {
            let command = (command.clone())
                .open_env("BACKSTAY_RUN_ID", context.run_id())
                .open_env("BACKSTAY_IDEMPOTENCY_KEY", context.idempotency_key());
            // A program that started at the very end of its bound would only be killed, with an unknown outcome.
            let patience = context.deadline().remaining() / 2;
            async move { command.reply_to(&arguments, &context.site().redactor, patience).await }
        })
    }
}

impl Command {
    /// Runs the program as a tool would be run, with `input` on standard input, and gives its standard output. More
    /// than 16 MiB of it is an error. Dropping the future ends the program.
    pub async fn run(&self, input: &Value) -> Result<String, ToolError> {
        match self.reply_to(input, &Redactor::default(), LONGEST_SHORTAGE).await? {
            Output::Text(text) => Ok(self.secrets().redact(&text).into_owned()),
            _ => Err(ToolError::unknown_outcome(format!("{self:?} wrote over {} MiB", MOST_OUTPUT >> 20))),
        }
    }

    /// Waits out a shortage of descriptors or processes, which is safe as nothing has started.
    async fn spawn_within(&self, patience: Duration) -> io::Result<(Group, Pipes)> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(10));
        loop {
            match self.spawn() {
                Err(error) if is_shortage(&error) && began.elapsed() + pause < patience => {
                    tokio::time::sleep(pause).await
                }
                spawned => return spawned,
            }
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }

    async fn reply_to(&self, input: &Value, run_secrets: &Redactor, patience: Duration) -> Reply {
        let (group, pipes) = self
            .spawn_within(patience)
            .await
            .map_err(|error| ToolError::failed(format!("cannot start {self:?}: {error}")))?;
        let abandoned = CancellationToken::new();
        let _when_dropped = abandoned.clone().drop_guard();
        let ended = tokio::spawn(attend(group, pipes, format!("{input}\n"), abandoned)).await;
        let lost = |error| ToolError::unknown_outcome(format!("lost track of {self:?}: {error}"));
        let Ending { status, output, complaints } = ended.unwrap_or_else(|error| Err(error.into())).map_err(lost)?;
        let Some(output) = output else {
            return Err(ToolError::unknown_outcome(format!(
                "{self:?} ended with {status}, but a process that it started held its standard output open and silent \
                 for {LONGEST_SILENCE:?}, so the output may not be whole. Start that process with `>/dev/null`"
            )));
        };

        // Secrets stay in a result, for dependants. The run removes them before the model reads it.
        let text = || String::from_utf8_lossy(&output).trim_end_matches(['\r', '\n']).to_owned();
        if status.success() {
            return Ok(if output.len() > MOST_OUTPUT { Output::Overflowed(text()) } else { Output::Text(text()) });
        }
        let secrets = self.secrets().and(run_secrets);
        let said = Some(complaints.text(&secrets))
            .filter(|said| !said.is_empty())
            .unwrap_or_else(|| secrets.redact(&text()).into_owned());
        let message = format!("{self:?} ended with {status}{}{said}", if said.is_empty() { "" } else { ": " });
        let was_killed = status.code().is_none_or(|code| KILLED_BEHIND_A_WRAPPER.contains(&code));
        Err(if was_killed { ToolError::unknown_outcome(message) } else { ToolError::failed(message) })
    }
}

fn is_shortage(error: &io::Error) -> bool {
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    error.kind() == io::ErrorKind::WouldBlock || cfg!(unix) && matches!(error.raw_os_error(), Some(ENFILE | EMFILE))
}

struct Ending {
    status: ExitStatus,
    /// `None` if its end never came.
    output: Option<Vec<u8>>,
    complaints: Tail,
}

/// Outlives an abandoned call and keeps the pipes open, so that a program which logs as it cleans up is not cut short.
async fn attend(mut group: Group, pipes: Pipes, input: String, abandoned: CancellationToken) -> io::Result<Ending> {
    let Pipes { mut stdin, mut stdout, stderr } = pipes;
    let (mut output, complaints) = (Ok(None), Tail::default());
    let status = {
        // A program may exit without reading its input, so a broken pipe is no failure.
        let feed = async move { stdin.write_all(input.as_bytes()).await.is_ok() };
        let (exited, collected) = (CancellationToken::new(), CancellationToken::new());
        let collect = async {
            output = read_output(&mut stdout, &exited).await;
            collected.cancel();
        };
        let mut pipes = pin!(async { tokio::join!(feed, collect, complaints.drain(stderr)) });
        let mut life = pin!(async {
            let has_said_all = async {
                let _ = group.leader_exited().await;
                exited.cancel();
                collected.cancelled().await;
            };
            if abandoned.run_until_cancelled(has_said_all).await.is_none() {
                group.end().await;
            }
            group.wait().await
        });
        tokio::select! {
            biased;
            status = &mut life => {
                let _ = tokio::time::timeout(LINGER, pipes).await;
                status
            }
            _ = &mut pipes => life.await,
        }
    };
    Ok(Ending { status: status?, output: output?, complaints })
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
