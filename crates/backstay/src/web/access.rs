use serde_json::Value;

/// What a request asks for. The ids and names are the browser's, and may name nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// To see a run: its prompt, replies, tool calls and results, usage and errors.
    Run {
        /// The run's id.
        run_id: String,
    },
    /// To see a job's fires, with their output and errors.
    Job {
        /// The job's name.
        name: String,
    },
    /// To start or continue a turn in one of the user's own chats, which spends tokens.
    Chat {
        /// The agent's name.
        agent: String,
    },
    /// To read one of the user's own chats.
    ChatHistory {
        /// The agent's name.
        agent: String,
    },
}

/// The app's yes to a request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Grant {
    pub(super) user: String,
    pub(super) context: Value,
    pub(super) may_approve: bool,
    pub(super) details: bool,
}

impl Grant {
    /// Allows the request of this user. Each user has chats of their own, whatever chat id the browser sends, so people
    /// share a chat only if they are given the same name.
    pub fn to(user: impl Into<String>) -> Self {
        Self { user: user.into(), context: Value::Null, may_approve: false, details: false }
    }

    /// The [context](crate::agent::Run::context) of the turn that the request starts.
    pub fn context(mut self, context: Value) -> Self {
        self.context = context;
        self
    }

    /// Lets the user approve or deny the calls that wait in their own chat. Otherwise only the store can decide.
    pub fn may_approve(mut self) -> Self {
        self.may_approve = true;
        self
    }

    /// Shows errors with their own message, causes and context, which may name hosts, files and accounts. It is for
    /// operators. Nobody gets `raw_body`.
    pub fn with_error_details(mut self) -> Self {
        self.details = true;
        self
    }
}
