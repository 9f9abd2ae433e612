//! Chats whose history is their turns' journals, so that no message is stored twice.

use rusqlite::Connection;

use super::rows::Journaled;
use crate::agent::{Agent, AgentStream, Run};
use crate::error::{Error, ErrorCode, Result};
use crate::model::Message;
use crate::run::{AgentRun, Input, RunLog};
use crate::store::{Outcome, Sql, Store, StoredStatus};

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
        let (agent, id) = (self.agent.name().to_owned(), self.id.clone());
        self.store()?.read(move |db| history(&turns_before(db, &agent, &id, i64::MAX)?)).await
    }

    /// The id and status of each turn's run, oldest first.
    pub async fn turns(&self) -> Result<Vec<(String, StoredStatus)>> {
        let sql = "SELECT id, status FROM runs INDEXED BY runs_by_conversation WHERE agent = ? AND conversation = ? \
                   ORDER BY key";
        let names = [self.agent.name().to_owned(), self.id.clone()];
        self.store()?.read(move |db| db.all(sql, names, |row| Ok(row.try_into()?))).await
    }

    fn store(&self) -> Result<&Store> {
        let missing = || Error::configuration(format!("the agent `{}` has no store", self.agent.name()));
        self.agent.store().ok_or_else(missing)
    }
}

pub(super) fn latest_turn(db: &Connection, agent: &str, conversation: &str) -> Outcome<Option<String>> {
    let sql = "SELECT id FROM runs INDEXED BY runs_by_conversation WHERE agent = ? AND conversation = ? \
               ORDER BY key DESC LIMIT 1";
    db.one(sql, [agent, conversation], |row| Ok(row.get(0)?))
}

pub(super) fn turns_before(db: &Connection, agent: &str, conversation: &str, key: i64) -> Outcome<Vec<Journaled>> {
    let sql = "SELECT key FROM runs INDEXED BY runs_by_conversation WHERE agent = ? AND conversation = ? AND key < ? \
               ORDER BY key";
    db.all(sql, (agent, conversation, key), |row| Journaled::read(db, row.get(0)?, 0))
}

pub(super) fn history(turns: &[Journaled]) -> Outcome<Vec<Message>> {
    let mut messages = Vec::new();
    for turn in turns {
        let log = RunLog::replay(Vec::new(), turn.records()?);
        let never_answered = log.machine().steps() == 0 && log.error().is_some_and(|e| e.code != ErrorCode::Cancelled);
        if !never_answered {
            messages.append(&mut log.partial_run().transcript);
        }
    }
    Ok(messages)
}
