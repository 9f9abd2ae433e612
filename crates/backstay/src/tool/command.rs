//! Tools that are programs.

use super::{Output, Tool};
use crate::process::{Command, Stdout};

impl Tool {
    /// Runs a program for each call. It gets the arguments as JSON on standard input, gives its result on standard
    /// output, and fails by its exit status. `BACKSTAY_RUN_ID` and `BACKSTAY_IDEMPOTENCY_KEY` are set.
    pub fn execute_command(self, command: Command) -> Self {
        self.with_secrets(command.secrets()).handled_by(move |arguments, context| {
            let command = (command.clone())
                .plain_env("BACKSTAY_RUN_ID", context.run_id())
                .plain_env("BACKSTAY_IDEMPOTENCY_KEY", context.idempotency_key());
            async move {
                let deadline = Some(context.deadline().instant());
                Ok(match command.output(&arguments, &context.site().redactor, deadline).await? {
                    Stdout::Whole(text) => Output::Text(text),
                    Stdout::Cut(text) => Output::Overflowed(text),
                })
            }
        })
    }
}
