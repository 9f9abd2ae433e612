//! One agent over many keyed inputs, with bounded concurrency and memory.

mod outage;
mod row;
mod rows;
mod shared;
#[cfg(feature = "durable")]
mod stored;
#[cfg(not(feature = "durable"))]
mod unstored;

use futures_util::Stream;
pub use row::Row;
pub use rows::Rows;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::policy::{Budget, Meter};
use crate::run::Input;

/// A batch that has yet to begin. Its rows share the client's rate limits.
#[derive(Clone, Debug)]
#[must_use]
pub struct Batch {
    agent: Agent,
    name: String,
    /// What the id of each row's run starts with.
    prefix: String,
    concurrency: usize,
    budget: Budget,
    schema: Option<Value>,
    retry_failed: bool,
    token: Option<CancellationToken>,
}

impl Agent {
    /// Prepares a batch. Each row is a run with the id `batch/NAME/KEY`. With a store that run is durable, so a batch of
    /// the same name resumes: rows that are over give their stored outcome, and the others go on where they were.
    pub fn batch(&self, name: impl AsRef<str>) -> Batch {
        // Escaped, so that no batch's ids start with another's.
        let prefix = format!("batch/{}/", name.as_ref().replace('%', "%25").replace('/', "%2F"));
        Batch {
            agent: self.clone(),
            name: name.as_ref().to_owned(),
            prefix,
            concurrency: 8,
            budget: Budget::default(),
            schema: None,
            retry_failed: false,
            token: None,
        }
    }
}

impl Batch {
    /// Caps the rows in flight. Default: 8.
    pub fn concurrency(mut self, rows: usize) -> Self {
        self.concurrency = rows;
        self
    }

    /// Limits what all rows together may spend, over all resumes. The agent's own budget limits each row.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budget = self.budget.and(budget);
        self
    }

    /// Makes each row answer with JSON that fits `schema`. Unlike the agent's own, it is stored with each row's run, and so
    /// holds for whoever continues that.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.schema = Some(schema);
        self
    }

    /// Gives the stored rows that failed another try. Those whose failure is retryable, was a garbled response or came of
    /// the batch's stopping always get one.
    pub fn retry_failed(mut self) -> Self {
        self.retry_failed = true;
        self
    }

    /// Stops the batch, and cancels its rows in flight, when `token` fires.
    pub fn cancellation_token(mut self, token: CancellationToken) -> Self {
        self.token = Some(token);
        self
    }

    /// The id of the run for the row with this key.
    pub fn run_id(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    /// Begins the batch. It takes an input only when a slot is free, so the inputs may be more than fit in memory.
    pub async fn run<K, I>(self, inputs: impl Stream<Item = (K, I)> + Send + 'static) -> Result<Rows>
    where
        K: Into<String>,
        I: Into<Input>,
    {
        if self.concurrency == 0 {
            return Err(Error::configuration("a batch's concurrency must be above zero"));
        }
        self.budget.validate()?;
        let meter = Meter::new(self.budget, self.begin().await?, None);
        Rows::new(self, meter, inputs)
    }
}
