//! A job's state as one object, which each tick replaces.

use backstay::Result;
use backstay::internal::job::JobState;
use serde::{Deserialize, Serialize};

use super::archive::{Archive, Fire, PAGE, RunKeys};
use crate::objects::ObjectSet;

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    #[serde(flatten)]
    pub(super) job: JobState<RunKeys>,
    #[serde(flatten)]
    pub(super) archive: Archive,
}

impl Snapshot {
    /// Brings a fire out of the archive, so that a tick can reopen it.
    pub(super) async fn load_fire(&mut self, objects: &ObjectSet, fire_id: &str) -> Result<()> {
        if self.job.loaded_fire(fire_id).is_none()
            && let Some(fire) = self.archive.take(objects, fire_id).await?
        {
            self.job.past.insert(0, fire);
        }
        Ok(())
    }

    /// Counts the history if the snapshot has no count, as one that an earlier release wrote does not.
    pub(super) async fn count_history(&mut self, objects: &ObjectSet) -> Result<()> {
        if self.job.history_len == 0 {
            let archived = self.archive.newest(objects, usize::MAX).await?.len();
            self.job.history_len = (archived + self.job.past.len()) as u64;
        }
        Ok(())
    }

    /// Drops the records that are past the limit, and archives the older of the rest. Gives the ids of the dropped runs.
    pub(super) async fn trim(&mut self, objects: &ObjectSet) -> Result<Vec<String>> {
        let excess = usize::try_from(self.job.trim_history()).unwrap_or(usize::MAX);
        let run_ids = self.drop_oldest(objects, excess).await?;
        // One page's worth stays, so that the latest records are read with the snapshot alone.
        while self.job.past.len() >= 2 * PAGE {
            let page: Vec<_> = self.job.past.drain(..PAGE).collect();
            self.archive.push(objects, &page).await?;
        }
        Ok(run_ids)
    }

    /// Drops up to `count` closed fires, oldest first. Gives the ids of their runs.
    pub(super) async fn drop_oldest(&mut self, objects: &ObjectSet, count: usize) -> Result<Vec<String>> {
        let mut dropped = self.archive.take_oldest(objects, count).await?;
        let from_past = self.job.past.len().min(count - dropped.len());
        dropped.extend(self.job.past.drain(..from_past));
        let started = dropped.into_iter().filter(|fire| fire.record.fired_at.is_some());
        Ok(started.map(|fire| fire.record.fire_id).collect())
    }

    /// Up to `limit` fires, newest first, from the open fires and the end of the history.
    pub(super) async fn history(&self, objects: &ObjectSet, limit: usize) -> Result<Vec<Fire>> {
        let kept = self.job.history_limit as usize;
        let mut fires: Vec<_> = self.job.past.iter().rev().take(kept).cloned().collect();
        fires.extend(self.archive.newest(objects, limit.min(kept).saturating_sub(fires.len())).await?);
        fires.extend_from_slice(&self.job.open);
        fires.sort_by_key(|fire| std::cmp::Reverse(fire.number));
        fires.truncate(limit);
        Ok(fires)
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used, clippy::indexing_slicing)]
mod tests {
    use backstay::schedule::FireStatus::{Pending, Waiting};
    use serde_json::Value;

    use super::*;
    use crate::objects::Objects;

    #[tokio::test]
    async fn a_snapshot_of_the_first_release_is_read_whole() {
        let written = include_str!("../../tests/replay/job-snapshot.json");
        let mut snapshot: Snapshot = serde_json::from_str(written).unwrap();
        let objects = Objects::new(object_store::memory::InMemory::new()).of("jobs", "refunds");
        snapshot.count_history(&objects).await.unwrap();
        let statuses: Vec<_> = snapshot.job.open.iter().map(|fire| fire.record.status).collect();
        assert_eq!((statuses, snapshot.job.history_len), (vec![Waiting, Pending], 1));
        assert_keeps(&serde_json::to_value(&snapshot).unwrap(), &serde_json::from_str(written).unwrap());
    }

    /// `new` has every field of `old`, at any depth.
    fn assert_keeps(new: &Value, old: &Value) {
        match old {
            Value::Object(fields) => fields.iter().for_each(|(name, old)| assert_keeps(new.get(name).unwrap(), old)),
            Value::Array(items) => items.iter().enumerate().for_each(|(index, old)| assert_keeps(&new[index], old)),
            _ => assert_eq!(new, old),
        }
    }
}
