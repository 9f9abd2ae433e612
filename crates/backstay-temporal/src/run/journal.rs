//! A run's log as objects whose meaning never changes, in an order that only its workflow decides.

use backstay::Result;
use backstay::internal::run::{Entry, Executor, Record, RunLog};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fault::storage;
use crate::objects::{Key, ObjectSet};

/// Weighs the size of an activity's input against the reads in a row that a cold worker needs.
const LONGEST_TAIL: usize = 16;
const READS_AT_ONCE: usize = 32;

/// What one activity or decision adds to a log.
#[derive(Serialize, Deserialize)]
pub(super) struct Commit {
    /// The log that its writer saw. Other lines may have been accepted since.
    pub(super) after: Position,
    pub(super) records: Vec<Record>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Line {
    Commit(Key),
    /// The workflow starts a tool. That record has no body, so it needs no object.
    ToolStarted(usize, Timestamp),
}

/// Names all of a log's lines in bounded space.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// The commit whose `after` names the first `before` lines.
    base: Option<Key>,
    before: usize,
    tail: Vec<Line>,
}

impl Position {
    pub(super) fn len(&self) -> usize {
        self.before + self.tail.len()
    }

    pub(super) fn push(&mut self, line: Line) {
        self.tail.push(line);
    }

    /// Adds a commit whose writer saw the first `seen` lines.
    pub(super) fn accept(&mut self, commit: Key, seen: usize) {
        let covered = seen.saturating_sub(self.before).min(self.tail.len());
        if covered >= LONGEST_TAIL {
            self.tail.drain(..covered);
            (self.base, self.before) = (Some(commit), self.before + covered);
        }
        self.tail.push(Line::Commit(commit));
    }

    /// The lines from number `from` on.
    pub(super) async fn lines(&self, objects: &ObjectSet, from: usize) -> Result<Vec<Line>> {
        let (mut at, mut backwards) = (self.clone(), Vec::new());
        loop {
            backwards.extend(at.tail.iter().skip(from.saturating_sub(at.before)).rev());
            let Some(base) = at.base.filter(|_| from < at.before) else { break };
            let earlier = objects.get::<Commit>(base).await?.after;
            if earlier.len() != at.before || earlier.before >= at.before {
                return Err(storage(format!("the object {base} is not the part of the run's log that it should be")));
            }
            at = earlier;
        }
        backwards.reverse();
        Ok(backwards)
    }

    /// Takes out of the objects any secret that a person typed into a decision, and says whether there was one.
    pub(super) async fn seal_decisions(&self, objects: &ObjectSet, log: &RunLog, executor: &Executor) -> Result<bool> {
        if log.records().iter().all(|record| executor.sealed(record).is_none()) {
            return Ok(false);
        }
        for line in self.lines(objects, 0).await? {
            let Line::Commit(key) = line else { continue };
            let Commit { after, records } = objects.get(key).await?;
            // A decision is committed alone.
            if let Some(sealed) = records.first().and_then(|record| executor.sealed(record)) {
                objects.overwrite(key, &Commit { after, records: vec![sealed] }).await?;
            }
        }
        Ok(true)
    }

    pub(super) async fn load(&self, objects: &ObjectSet) -> Result<RunLog> {
        let mut log = RunLog::default();
        for records in read(objects, self.lines(objects, 0).await?, |_| None).await? {
            append(&mut log, records);
        }
        Ok(log)
    }
}

/// The records of each line. `known` gives those of commits that need not be read.
pub(super) async fn read(
    objects: &ObjectSet,
    lines: Vec<Line>,
    mut known: impl FnMut(Key) -> Option<Vec<Record>>,
) -> Result<Vec<Vec<Record>>> {
    let reads = lines.into_iter().map(|line| {
        let ready = match line {
            Line::Commit(key) => known(key).ok_or(key),
            Line::ToolStarted(call, at) => Ok(vec![Record::new(Entry::ToolStarted(call), at, 0)]),
        };
        async move {
            match ready {
                Ok(records) => Ok(records),
                Err(key) => Ok(objects.get::<Commit>(key).await?.records),
            }
        }
    });
    stream::iter(reads.collect::<Vec<_>>()).buffered(READS_AT_ONCE).try_collect().await
}

pub(super) fn append(log: &mut RunLog, records: Vec<Record>) {
    for mut record in records {
        // Each tool of a step counts from the log that it saw, and the run has used the longest of their times.
        if !matches!(record.entry, Entry::Resumed { reopened: true, .. }) {
            record.elapsed_ms = record.elapsed_ms.max(log.records().last().map_or(0, |last| last.elapsed_ms));
        }
        log.push(record);
    }
}
