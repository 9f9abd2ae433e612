//! The logs that a worker has in memory, so that a step reads only what is new to it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use backstay::Result;
use backstay::internal::run::{Record, RunLog};

use super::journal::{self, Line, Position};
use crate::objects::{Key, ObjectSet};

/// Keeps the logs of the runs that were used last.
pub(super) struct Logs {
    most: usize,
    runs: Mutex<Runs>,
}

#[derive(Default)]
struct Runs {
    by_id: HashMap<String, (u64, Arc<CachedLog>)>,
    uses: u64,
}

impl Logs {
    pub(super) fn new(most: usize) -> Self {
        Self { most, runs: Mutex::default() }
    }

    pub(super) fn of(&self, run_id: &str) -> Arc<CachedLog> {
        let runs = &mut *lock(&self.runs);
        runs.uses += 1;
        let (used, log) = runs.by_id.entry(run_id.to_owned()).or_default();
        *used = runs.uses;
        let log = Arc::clone(log);
        if runs.by_id.len() > self.most {
            let oldest = runs.by_id.values().map(|&(used, _)| used).min();
            runs.by_id.retain(|_, &mut (used, _)| Some(used) != oldest);
        }
        log
    }

    pub(super) fn forget(&self, run_id: &str) {
        lock(&self.runs).by_id.remove(run_id);
    }
}

#[derive(Default)]
pub(super) struct CachedLog {
    accepted: tokio::sync::Mutex<Accepted>,
    /// What this worker has committed, and has yet to see accepted.
    written: Mutex<HashMap<Key, Vec<Record>>>,
}

#[derive(Default)]
struct Accepted {
    log: Arc<RunLog>,
    /// Each line, with the number of records up to its end.
    lines: Vec<(Line, usize)>,
}

impl CachedLog {
    pub(super) fn wrote(&self, commit: Key, records: Vec<Record>) {
        lock(&self.written).insert(commit, records);
    }

    /// Exactly the log at `position`, whatever the cache holds: tasks come out of order, and a workflow can be reset.
    pub(super) async fn at(&self, position: &Position, objects: &ObjectSet) -> Result<Arc<RunLog>> {
        let mut accepted = self.accepted.lock().await;
        let shared = accepted.lines.len().min(position.len());
        // A commit's key is unique, so the last one in common vouches for all before it.
        let last_commit = accepted.lines.iter().take(shared).rposition(|(line, _)| matches!(line, Line::Commit(_)));
        let from = last_commit.unwrap_or(0);
        let mut lines = position.lines(objects, from).await?;
        let cached = accepted.lines.iter().take(shared).skip(from).map(|(line, _)| line);
        if cached.eq(lines.iter().take(shared - from)) {
            lines.drain(..shared - from);
        } else {
            (*accepted, lines) = (Accepted::default(), position.lines(objects, 0).await?);
        }
        if position.len() < accepted.lines.len() {
            let end = accepted.lines.iter().take(shared).next_back().map_or(0, |&(_, end)| end);
            return Ok(Arc::new(RunLog::replay(Vec::new(), accepted.log.records().iter().take(end).cloned())));
        }
        let new = journal::read(objects, lines.clone(), |key| lock(&self.written).remove(&key)).await?;
        for (line, records) in lines.into_iter().zip(new) {
            journal::append(Arc::make_mut(&mut accepted.log), records);
            let end = accepted.log.records().len();
            accepted.lines.push((line, end));
        }
        Ok(Arc::clone(&accepted.log))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use backstay::internal::run::Entry;
    use jiff::Timestamp;
    use object_store::memory::InMemory;

    use super::journal::Commit;
    use super::*;
    use crate::Objects;

    fn objects() -> ObjectSet {
        Objects::new(InMemory::new()).of("runs", "a")
    }

    async fn commit(objects: &ObjectSet, after: &Position, number: usize) -> Key {
        let records = vec![Record::new(Entry::Trimmed(number), Timestamp::UNIX_EPOCH, 0)];
        objects.put(&Commit { after: after.clone(), records }).await.unwrap()
    }

    fn numbers(log: &RunLog) -> Vec<usize> {
        log.records().iter().filter_map(|r| if let Entry::Trimmed(n) = r.entry { Some(n) } else { None }).collect()
    }

    #[tokio::test]
    async fn commits_of_parallel_and_lost_writers_read_back_in_the_accepted_order() {
        let (objects, cache, mut position, mut positions) =
            (objects(), CachedLog::default(), Position::default(), vec![]);
        for step in 0..40 {
            let seen = position.clone();
            commit(&objects, &seen, 999).await;
            for call in 0..5 {
                position.accept(commit(&objects, &seen, step * 5 + call).await, seen.len());
                positions.push(position.clone());
            }
            assert!(serde_json::to_string(&position).unwrap().len() < 1200);
        }
        assert_eq!(numbers(&position.load(&objects).await.unwrap()), Vec::from_iter(0..200));
        for at in [3, 70, 69, 199, 0, 120] {
            assert_eq!(numbers(&cache.at(&positions[at], &objects).await.unwrap()), Vec::from_iter(0..=at));
        }
    }

    #[tokio::test]
    async fn a_step_reads_only_what_is_new() {
        let (objects, cache, mut position) = (objects(), CachedLog::default(), Position::default());
        for step in 0..100 {
            let key = commit(&objects, &position, step).await;
            position.accept(key, position.len());
            assert_eq!(numbers(&cache.at(&position, &objects).await.unwrap()), Vec::from_iter(0..=step));
            objects.discard(key).await;
        }
    }

    #[tokio::test]
    async fn another_history_of_the_same_id_is_not_served_from_the_cache() {
        let (objects, cache, mut trunk) = (objects(), CachedLog::default(), Position::default());
        trunk.accept(commit(&objects, &trunk, 0).await, 0);
        for branch in [1, 2] {
            let mut position = trunk.clone();
            position.accept(commit(&objects, &trunk, branch).await, 1);
            position.push(Line::ToolStarted(0, Timestamp::UNIX_EPOCH));
            assert_eq!(numbers(&cache.at(&position, &objects).await.unwrap()), [0, branch]);
        }
    }
}
