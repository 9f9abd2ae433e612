//! Chats whose history is their turns' journals, so that no message is stored twice.

use crate::agent::{Agent, AgentStream, Run};
use crate::error::{Error, ErrorCode, Result};
use crate::model::Message;
use crate::run::{AgentRun, Input};
use crate::store::{JournalText, Reads, RunKey, Store, StoredStatus};

/// A chat with an agent, kept in its store. Each turn is a durable run, and one turn runs at a time: the next waits.
///
/// A turn that was cancelled or failed stays in the history with every call answered, unless it failed before the
/// model's first reply: a message that the provider rejects must not break every later turn.
#[derive(Clone, Debug)]
pub struct Conversation {
    agent: Agent,
    id: String,
}

impl Agent {
    /// The conversation of this id, new or old. The agent needs a store.
    pub fn conversation(&self, id: impl Into<String>) -> Conversation {
        Conversation { agent: self.clone(), id: id.into() }
    }
}

impl Conversation {
    /// Prepares the next turn, as [`Agent::start`] does a run. `input` is only what is new.
    pub fn start(&self, input: impl Into<Input>) -> Run {
        let mut run = self.agent.start(input);
        run.options.conversation = Some(self.id.clone());
        run
    }

    /// Runs the next turn, and gives its answer's text.
    pub async fn prompt(&self, input: impl Into<Input>) -> Result<String> {
        Ok(self.run(input).await?.output_text)
    }

    /// Runs the next turn. The transcript is the whole conversation's; the usage and steps are this turn's.
    pub async fn run(&self, input: impl Into<Input>) -> Result<AgentRun> {
        self.start(input).await
    }

    /// Runs the next turn, and gives every event on the way.
    pub fn stream(&self, input: impl Into<Input>) -> AgentStream {
        self.start(input).stream()
    }

    /// The messages of all turns so far.
    pub async fn history(&self) -> Result<Vec<Message>> {
        self.read(|db, agent, id| history(&journals(db, agent, id, None)?)).await
    }

    /// The id and status of each turn's run, oldest first.
    pub async fn turns(&self) -> Result<Vec<(String, StoredStatus)>> {
        self.read(|db, agent, id| Ok(db.turns(agent, id)?.into_iter().map(|turn| (turn.id, turn.status)).collect()))
            .await
    }

    /// `query` gets the agent's name and the conversation's id.
    async fn read<T: Send + 'static>(&self, query: fn(&dyn Reads, &str, &str) -> Result<T>) -> Result<T> {
        let agent = self.agent.name().to_owned();
        let id = self.id.clone();
        self.store()?.read(move |db| query(db, &agent, &id)).await
    }

    fn store(&self) -> Result<&Store> {
        let missing = || Error::configuration(format!("the agent `{}` has no store", self.agent.name()));
        self.agent.store().ok_or_else(missing)
    }
}

/// The journals of the turns before this one, or of all turns.
pub(super) fn journals(
    db: &dyn Reads,
    agent: &str,
    conversation: &str,
    before: Option<RunKey>,
) -> Result<Vec<JournalText>> {
    let earlier = db.turns(agent, conversation)?.into_iter().filter(|turn| before.is_none_or(|key| turn.key < key));
    earlier.map(|turn| db.journal(turn.key, 0)).collect()
}

pub(super) fn history(turns: &[JournalText]) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for turn in turns {
        let log = turn.log()?;
        let never_answered = log.machine().steps() == 0 && log.error().is_some_and(|e| e.code != ErrorCode::Cancelled);
        if !never_answered {
            messages.append(&mut log.partial_run().transcript);
        }
    }
    Ok(messages)
}
