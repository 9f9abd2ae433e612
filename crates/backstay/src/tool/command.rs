//! Tools that are programs.

use std::pin::pin;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::child::{Command, Pipes, Tail};
use super::{Output, Reply, Tool, ToolError};
use crate::model::Redactor;

/// Output past this is dropped as it is read.
const MOST_OUTPUT: usize = 16 * 1024 * 1024;

/// How long after the program's exit a process that left its group may hold the pipes open.
const LINGER: Duration = Duration::from_secs(1);

impl Tool {
    /// Runs a program for each call. It gets the arguments as JSON on standard input, gives its result on standard
    /// output, and fails by its exit status. `BACKSTAY_RUN_ID` and `BACKSTAY_IDEMPOTENCY_KEY` are set.
    pub fn execute_command(self, command: Command) -> Self {
        self.handled_by(move |arguments, context| {
            let command = (command.clone())
                .env("BACKSTAY_RUN_ID", context.run_id())
                .env("BACKSTAY_IDEMPOTENCY_KEY", context.idempotency_key());
            async move { command.reply_to(&arguments, &context.site().redactor).await }
        })
    }
}

impl Command {
    /// Runs the program as a tool would be run, with `input` on standard input, and gives its standard output.
    /// Dropping the future ends the program.
    pub async fn run(&self, input: &Value) -> Result<String, ToolError> {
        self.output(input, &Redactor::default()).await.map(|bytes| text_of(&bytes))
    }

    async fn reply_to(&self, arguments: &Value, redactor: &Redactor) -> Reply {
        let bytes = self.output(arguments, redactor).await?;
        Ok(if bytes.len() > MOST_OUTPUT { Output::Overflowed(text_of(&bytes)) } else { Output::Text(text_of(&bytes)) })
    }

    /// Gives one byte more than the limit if there was more.
    async fn output(&self, input: &Value, redactor: &Redactor) -> Result<Vec<u8>, ToolError> {
        let (mut group, Pipes { mut stdin, mut stdout, stderr }) =
            self.spawn().map_err(|error| ToolError::failed(format!("cannot start {self:?}: {error}")))?;
        let (mut output, complaints) = (Vec::new(), Tail::default());
        let status = {
            // A program may exit without reading its input, so a broken pipe is no failure.
            let feed = async move { stdin.write_all(format!("{input}\n").as_bytes()).await };
            let collect = async {
                (&mut stdout).take(MOST_OUTPUT as u64 + 1).read_to_end(&mut output).await?;
                tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await
            };
            let mut pipes = pin!(async { tokio::join!(feed, collect, complaints.drain(stderr)) });
            tokio::select! {
                _ = &mut pipes => group.wait().await,
                status = group.wait() => {
                    let _ = tokio::time::timeout(LINGER, pipes).await;
                    status
                }
            }
        };
        let status = status.map_err(|error| ToolError::unknown_outcome(format!("lost track of {self:?}: {error}")))?;
        if status.success() {
            return Ok(output);
        }
        let said = Some(complaints.text(redactor)).filter(|text| !text.is_empty()).unwrap_or_else(|| text_of(&output));
        let message = format!("{self:?} ended with {status}{}{said}", if said.is_empty() { "" } else { ": " });
        // Without an exit code it was killed, perhaps halfway.
        Err(if status.code().is_some() { ToolError::failed(message) } else { ToolError::unknown_outcome(message) })
    }
}

fn text_of(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches(['\r', '\n']).to_owned()
}
