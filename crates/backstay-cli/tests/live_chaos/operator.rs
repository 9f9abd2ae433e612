//! Does what a careful person would about each charge of unknown outcome, and notes every commit that they see.

use std::collections::HashMap;
use std::time::Duration;

use backstay::internal::run::Record;
use backstay::internal::store::log_of;
use backstay::store::StoredRun;
use backstay::{Decision, ErrorCode, Result, Store};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::audit::all_runs;
use crate::shop::Shop;
use crate::tally::Tally;

pub struct Operator<'a> {
    shop: &'a Shop,
    store: &'a Store,
    /// How long they wait before they trust the ledger about a charge.
    patience: Duration,
    /// For each waiting run, when its journal was last seen to grow.
    waiting_since: HashMap<String, Instant>,
    journals: HashMap<String, Vec<Record>>,
}

impl<'a> Operator<'a> {
    pub fn new(shop: &'a Shop, store: &'a Store, patience: Duration) -> Self {
        Self { shop, store, patience, waiting_since: HashMap::new(), journals: HashMap::new() }
    }

    /// Looks at the unfinished runs for ever. The database is down at times.
    pub async fn watch(&mut self, tally: &Tally) {
        loop {
            if let Err(error) = self.look(tally).await {
                assert_eq!(error.code, ErrorCode::Storage, "{error:?}");
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// The run's journal still starts with every record that was seen committed.
    pub fn assert_no_commit_is_lost(&self, id: &str, run: &StoredRun) {
        let seen = self.journals.get(id).map_or(&[][..], Vec::as_slice);
        assert_eq!(json!(log_of(run).records().get(..seen.len())), json!(seen), "{id} has lost a commit");
    }

    async fn look(&mut self, tally: &Tally) -> Result<()> {
        for summary in all_runs(self.store).await?.into_iter().filter(|run| !run.status.is_finished()) {
            let id = summary.run_id;
            let Some(run) = self.store.run(&id).await? else {
                // A claim whose process died before the first record is deleted. Nobody was told of that run.
                assert!(self.journals.get(&id).is_none_or(Vec::is_empty), "{id} has gone");
                continue;
            };
            self.assert_no_commit_is_lost(&id, &run);
            let records = log_of(&run).records().to_vec();
            let length = records.len();
            if self.journals.insert(id.clone(), records).is_none_or(|before| before.len() < length) {
                self.waiting_since.insert(id.clone(), Instant::now());
            }
            if let Some(pending) = run.pending().first().filter(|_| self.waiting_since[&id].elapsed() > self.patience) {
                assert_eq!(pending.call.name, "charge");
                let key = format!("{id}:{}:0", summary.steps);
                let has_acted = self.shop.started().iter().any(|started| started.key == key);
                let decision = if has_acted { Decision::Supply { result: json!(id) } } else { Decision::Rerun };
                self.waiting_since.insert(id.clone(), Instant::now());
                self.store.decide(&id, &pending.id, decision, "operator").await?;
                tally.add(
                    if has_acted { "unknown outcomes, found in the ledger" } else { "unknown outcomes, rerun" },
                    1,
                );
            }
        }
        Ok(())
    }
}
