//! Holds the store against the tools' ledger and the customers' list, which no fault touches.

use std::collections::{BTreeMap, BTreeSet};

use backstay::schedule::{FireStatus, RunRecord};
use backstay::store::{RunFilter, RunSummary, StoredStatus};
use backstay::{Error, Result, Store};

use crate::operator::Operator;
use crate::serve::assert_each_slot_has_one_outcome;
use crate::shop::{JOBS, STEPS, Shop};
use crate::tally::Tally;

/// The steps in which the model charges. The charge is each step's first call.
const CHARGING_STEPS: [u32; 2] = [2, 3];

pub async fn all_runs(store: &Store) -> Result<Vec<RunSummary>> {
    let mut filter = RunFilter::default();
    filter.limit = Some(u32::MAX);
    store.runs(filter).await
}

/// Oldest first.
async fn history(store: &Store, job: &str) -> Vec<RunRecord> {
    let mut records = store.job_history(job, usize::MAX).await.unwrap();
    records.sort_by_key(|record| record.scheduled_at);
    records
}

/// The ids of the fires and runs that have yet to finish.
pub async fn unfinished(store: &Store) -> Vec<String> {
    let mut ids = Vec::new();
    for (job, _) in JOBS {
        let open = history(store, job).await.into_iter().filter(|fire| !fire.status.is_finished());
        ids.extend(open.map(|fire| format!("fire {}: {:?}", fire.fire_id, fire.status)));
    }
    let open = all_runs(store).await.unwrap().into_iter().filter(|run| !run.status.is_finished());
    ids.extend(open.map(|run| format!("run {}: {:?}", run.run_id, run.status)));
    ids
}

pub async fn check(shop: &Shop, store: &Store, accepted: &BTreeSet<String>, operator: &Operator<'_>, tally: &Tally) {
    let runs = all_runs(store).await.unwrap();
    let mut charges = BTreeMap::<String, usize>::new();
    for started in shop.started().into_iter().filter(|started| started.tool == "charge") {
        *charges.entry(started.key).or_default() += 1;
    }
    tally.add("accepted runs", accepted.len());
    tally.add("charges", charges.len());
    tally.add("model calls", shop.asked().len());

    let repeated: Vec<_> = charges.iter().filter(|(_, count)| **count > 1).collect();
    assert!(repeated.is_empty(), "charged more than once: {repeated:?}");
    for run in &runs {
        let id = &run.run_id;
        operator.assert_no_commit_is_lost(id, &store.run(id).await.unwrap().unwrap());
        if is_set_aside(run.error.as_ref()) {
            tally.add("runs set aside", 1);
            charges.retain(|key, _| !key.starts_with(&format!("{id}:")));
            continue;
        }
        assert_eq!((run.status, run.steps as usize), (StoredStatus::Succeeded, STEPS), "{run:#?}");
        for step in CHARGING_STEPS {
            assert!(
                charges.remove(&format!("{id}:{step}:0")).is_some(),
                "{id} succeeded with no charge in step {step}"
            );
        }
    }
    assert!(charges.is_empty(), "charges of no stored run: {charges:?}");

    let stored: BTreeSet<_> = runs.iter().map(|run| run.run_id.clone()).collect();
    assert_eq!(accepted.difference(&stored).next(), None, "an accepted run is lost");
    let fired = check_slots(store, tally).await;
    assert_eq!(runs.into_iter().filter(|run| run.job.is_some()).map(|run| run.run_id).collect::<BTreeSet<_>>(), fired);
}

/// Five of its processes in a row were killed before it made progress, so it fails with an error that says so.
fn is_set_aside(error: Option<&Error>) -> bool {
    error.is_some_and(|error| error.message.contains("set aside"))
}

/// Gives the ids of the fires that ran.
async fn check_slots(store: &Store, tally: &Tally) -> BTreeSet<String> {
    let mut fired = BTreeSet::new();
    for (job, interval) in JOBS {
        let records = history(store, job).await;
        tally.add("slots", assert_each_slot_has_one_outcome(&records, interval) as usize);
        for record in records.into_iter().filter(|record| record.skipped.is_none()) {
            assert!(record.status == FireStatus::Succeeded || is_set_aside(record.error.as_ref()), "{record:#?}");
            fired.insert(record.fire_id);
        }
    }
    tally.add("fires", fired.len());
    fired
}
