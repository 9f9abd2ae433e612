//! The short forms of [`Agent::start`].

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Agent, AgentStream};
use crate::error::Result;
use crate::model::Message;
use crate::run::{AgentRun, Input};

impl Agent {
    /// Runs to the answer, and gives its text.
    pub async fn prompt(&self, input: impl Into<Input>) -> Result<String> {
        Ok(self.run(input).await?.output_text)
    }

    /// Runs to an answer that is a `T`.
    pub async fn prompt_object<T: DeserializeOwned + JsonSchema>(&self, input: impl Into<Input>) -> Result<T> {
        self.start(input).output::<T>().await?.object_as()
    }

    /// Runs to the answer, and gives it with the transcript and usage.
    pub async fn run(&self, input: impl Into<Input>) -> Result<AgentRun> {
        self.start(input).await
    }

    /// Continues a conversation, such as the transcript of an earlier run or of an error's `partial_run`.
    pub async fn run_messages(&self, messages: impl IntoIterator<Item = Message>) -> Result<AgentRun> {
        self.run(messages.into_iter().collect::<Vec<_>>()).await
    }

    /// Runs to the answer, and gives every event on the way.
    pub fn stream(&self, input: impl Into<Input>) -> AgentStream {
        self.start(input).stream()
    }
}
