//! What a batch asks of its agent's store. With no store, a batch has no past.

use super::Batch;
use crate::error::Result;
use crate::policy::{Budget, Spend};

impl Batch {
    /// Marks the batch as unfinished, so that none of its rows is pruned, and gives what its stored rows have spent.
    pub(super) async fn begin(&self) -> Result<Spend> {
        let Some(store) = self.agent.store() else { return Ok(Spend::default()) };
        let name = self.name.clone();
        store.write(move |tx| tx.set_batch_finished(&name, None)).await?;
        if self.budget == Budget::default() {
            return Ok(Spend::default());
        }
        let name = self.name.clone();
        store.read(move |db| db.batch_spend(&name)).await
    }

    /// Follows the last row. The batch is finished only if every stored row has succeeded: any other row is a reason to
    /// run the batch again, and that would repeat the rows that had been pruned.
    pub(super) async fn end(&self) {
        let Some(store) = self.agent.store() else { return };
        let name = self.name.clone();
        let ending = store.write(move |tx| match tx.has_batch_succeeded(&name)? {
            true => tx.set_batch_finished(&name, Some(tx.now())),
            false => Ok(()),
        });
        if let Err(error) = ending.await {
            tracing::warn!(batch = self.name, %error, "could not mark a batch as finished, so its rows will not be pruned");
        }
    }

    pub(super) async fn has_run(&self, run_id: &str) -> Result<bool> {
        let Some(store) = self.agent.store() else { return Ok(false) };
        let id = run_id.to_owned();
        store.read(move |db| Ok(db.run(&id)?.is_some())).await
    }

    /// Whether someone cancelled this one row by its id, as against the whole batch.
    pub(super) async fn was_cancelled_on_request(&self, run_id: &str) -> Result<bool> {
        let Some(store) = self.agent.store() else { return Ok(false) };
        let id = run_id.to_owned();
        store.read(move |db| Ok(db.run(&id)?.is_some_and(|run| run.cancel_requested))).await
    }

    pub(super) fn is_store_shutting_down(&self) -> bool {
        self.agent.store().is_some_and(|store| store.is_shutting_down())
    }
}
