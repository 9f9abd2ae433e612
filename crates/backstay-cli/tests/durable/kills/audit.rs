//! Holds the model's and the tools' logs against what the store had committed at each kill.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use backstay::Store;
use backstay::agent::WaitReason;
use backstay::internal::run::{CallOutcome, Entry, Record};
use backstay::model::Message;
use backstay::schedule::FireStatus;
use backstay::store::{RunFilter, RunSummary, StoredStatus};
use serde_json::json;

use super::Tally;
use super::shop::{JOBS, STEPS, Shop};
use crate::serve::{STORE, assert_each_slot_has_one_outcome, history};

#[derive(Default)]
pub struct Audit {
    journals: HashMap<String, Vec<Record>>,
    finished: HashMap<String, RunSummary>,
    /// For each committed step of a run, how long the model's log was when the commit was first seen.
    replies: HashMap<(String, usize), usize>,
    /// The same for each committed result, by idempotency key, and the tools' log.
    results: HashMap<String, usize>,
}

pub struct Unfinished {
    pub id: String,
    pub status: StoredStatus,
    /// The last process committed to it.
    pub has_moved: bool,
    pub is_in_tool: bool,
    pub pending: Vec<String>,
}

pub async fn all_runs(store: &Store) -> Vec<RunSummary> {
    let mut filter = RunFilter::default();
    filter.limit = Some(u32::MAX);
    store.runs(filter).await.unwrap()
}

impl Audit {
    /// Reads a copy, so that it is the next process that finds the files as the kill left them.
    pub async fn note_commits(&mut self, shop: &Shop) -> Vec<Unfinished> {
        let folder = tempfile::tempdir().unwrap();
        for suffix in ["", "-wal"] {
            let file = shop.project.path(&format!("{STORE}{suffix}"));
            if file.exists() {
                std::fs::copy(file, folder.path().join(format!("copy{suffix}"))).unwrap();
            }
        }
        let store = Store::open(folder.path().join("copy")).await.unwrap();
        let (asked, started, mut unfinished) = (shop.asked().len(), shop.started().len(), Vec::new());
        for summary in all_runs(&store).await {
            let id = summary.run_id.clone();
            if let Some(before) = self.finished.get(&id) {
                assert_eq!(json!(before), json!(summary), "a finished run has changed");
                continue;
            }
            let run = store.run(&id).await.unwrap().unwrap();
            let log = backstay::internal::store::log_of(&run);
            let before = self.journals.insert(id.clone(), log.records().to_vec()).unwrap_or_default();
            assert_eq!(json!(log.records().get(..before.len())), json!(before), "{id} has lost a commit");
            let mut step = 0;
            for record in log.records() {
                match record.entry {
                    Entry::Replied(_) => {
                        step += 1;
                        self.replies.entry((id.clone(), step)).or_insert(asked);
                    }
                    Entry::ToolFinished(position, CallOutcome::Succeeded)
                        if !is_decided(log.records(), step, position) =>
                    {
                        self.results.entry(format!("{id}:{step}:{position}")).or_insert(started);
                    }
                    _ => {}
                }
            }
            if summary.status.is_finished() {
                self.finished.insert(id, summary);
                continue;
            }
            let pending = log.pending();
            assert!(pending.iter().all(|it| it.reason == WaitReason::UnknownOutcome && it.call.name == "charge"));
            unfinished.push(Unfinished {
                id,
                status: summary.status,
                has_moved: log.records().len() > before.len(),
                is_in_tool: log.machine().running().next().is_some(),
                pending: pending.into_iter().map(|call| call.id).collect(),
            });
        }
        unfinished
    }

    pub async fn check(&self, shop: &Shop, tally: &Mutex<Tally>) {
        for (id, journal) in self.journals.iter().filter(|(_, journal)| !journal.is_empty()) {
            let run = &self.finished[id];
            assert_eq!((run.status, run.steps as usize), (StoredStatus::Succeeded, STEPS), "{run:#?} {journal:#?}");
        }
        self.check_model(shop);
        self.check_tools(shop);
        let slots = self.check_slots(shop).await;
        let mut tally = tally.lock().unwrap();
        tally.runs += self.finished.len() as u64;
        tally.slots += u64::from(slots);
        tally.model_calls += shop.asked().len() as u64;
        tally.tool_starts += shop.started().len() as u64;
    }

    fn check_model(&self, shop: &Shop) {
        let (mut furthest, mut first_of_fires) = (HashMap::new(), 0);
        for (at, asked) in shop.asked().into_iter().enumerate() {
            let Some(run) = asked.run else {
                first_of_fires += 1;
                continue;
            };
            assert!(
                at < self.replies[&(run.clone(), asked.step)],
                "{run} asked again for committed step {}",
                asked.step
            );
            assert!(furthest.insert(run.clone(), asked.step).unwrap_or(0) <= asked.step, "{run} went back a step");
        }
        // A fire may ask once for each time that it was taken up with no reply committed.
        let fires = self.journals.iter().filter(|(id, _)| id.contains('@')).map(|(_, journal)| journal);
        let allowed: usize =
            fires.map(|it| it.iter().take_while(|it| !matches!(it.entry, Entry::Replied(_))).count()).sum();
        assert!(first_of_fires <= allowed, "{first_of_fires} first steps of fires, where {allowed} were due");
    }

    fn check_tools(&self, shop: &Shop) {
        let mut seen = HashSet::new();
        for (at, started) in shop.started().into_iter().enumerate() {
            let is_first = seen.insert(started.key.clone());
            assert!(is_first || started.tool == "look", "charged twice: {started:?}");
            assert!(self.results.get(&started.key).is_none_or(|&seen| at < seen), "ran after its result: {started:?}");
            let [position, step, run] = started.key.rsplitn(3, ':').collect::<Vec<_>>().try_into().unwrap();
            let mut replies = self.journals[run].iter().filter(|record| matches!(record.entry, Entry::Replied(_)));
            let reply = &replies.nth(step.parse::<usize>().unwrap() - 1).unwrap().body.messages;
            let call = reply.iter().flat_map(Message::tool_calls).nth(position.parse().unwrap()).unwrap();
            let committed = call.arguments.to_string();
            assert!(["", &committed].contains(&&*started.arguments), "{started:?} is not the committed {call:?}");
        }
        assert!(self.results.keys().all(|key| seen.contains(key)), "a result is stored for a tool that never ran");
    }

    async fn check_slots(&self, shop: &Shop) -> u32 {
        let (mut slots, mut fired) = (0, HashSet::new());
        for (job, interval) in JOBS {
            let records = history(&shop.project, job).await;
            slots += assert_each_slot_has_one_outcome(&records, interval);
            for record in records.into_iter().filter(|record| record.skipped.is_none()) {
                assert_eq!(record.status, FireStatus::Succeeded, "{record:#?}");
                fired.insert(record.fire_id);
            }
        }
        assert_eq!(self.finished.keys().filter(|id| id.contains('@')).cloned().collect::<HashSet<_>>(), fired);
        slots
    }
}

/// Whether a person, and not the tool, gave this call its result.
fn is_decided(records: &[Record], step: usize, position: usize) -> bool {
    let mut steps = records.split(|record| matches!(record.entry, Entry::Replied(_)));
    steps.nth(step).unwrap().iter().any(|record| matches!(record.entry, Entry::Decided(at, _) if at == position))
}
