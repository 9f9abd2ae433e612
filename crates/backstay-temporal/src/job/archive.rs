//! The older part of a job's history, in objects that a tick need not read.

use backstay::Result;
use backstay::internal::job::FireState;
use serde::{Deserialize, Serialize};

use crate::objects::{Key, ObjectSet};

/// How many fires a page has when it is written.
pub(super) const PAGE: usize = 20;

/// How many nodes an index has. A history of the default length needs no index.
const INDEX: usize = 64;

/// A fire as Temporal keeps it. Its record has no output: that is in its run's report.
pub(super) type Fire = FireState<RunKeys>;

/// What ties a fire to its run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RunKeys {
    /// The report that has the output, among the run's objects.
    pub(super) report: Option<Key>,
    /// The latest resume of the run that the job has heard of.
    pub(super) resume: Option<Key>,
}

/// A queue of closed fires, oldest first. Pages are grouped under indexes, and those under further indexes, so the list
/// that each tick copies stays short.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Archive {
    #[serde(rename = "pages")]
    nodes: Vec<Node>,
    /// How many fires at the start of the oldest page have left the history.
    #[serde(default)]
    expired: usize,
    /// Objects that this snapshot no longer needs. The next tick deletes them, as by then the workflow has accepted it.
    pub(super) litter: Vec<Key>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
enum Node {
    /// An object with fires.
    Page(Key),
    /// An object with nodes of the level below. Pages are level 0.
    Index { level: u8, key: Key },
}

impl Node {
    fn level(self) -> u8 {
        match self {
            Self::Page(_) => 0,
            Self::Index { level, .. } => level,
        }
    }
}

impl Archive {
    /// Adds a page of the newest fires.
    pub(super) async fn push(&mut self, objects: &ObjectSet, page: &[Fire]) -> Result<()> {
        self.nodes.push(Node::Page(objects.put(&page).await?));
        self.build_indexes(objects).await
    }

    /// Takes out the oldest fires, up to `count` of them.
    pub(super) async fn take_oldest(&mut self, objects: &ObjectSet, count: usize) -> Result<Vec<Fire>> {
        let mut taken = Vec::new();
        while taken.len() < count
            && let Some(&oldest) = self.nodes.first()
        {
            let Node::Page(key) = oldest else {
                self.unpack(objects, 0).await?;
                continue;
            };
            let page: Vec<Fire> = objects.get(key).await?;
            let start = self.expired;
            self.expired = page.len().min(start.saturating_add(count - taken.len()));
            let is_used_up = self.expired == page.len();
            taken.extend(page.into_iter().take(self.expired).skip(start));
            if is_used_up {
                self.nodes.remove(0);
                self.litter.push(key);
                self.expired = 0;
            }
        }
        Ok(taken)
    }

    /// Takes out the fire of this id. The search begins with the newest.
    pub(super) async fn take(&mut self, objects: &ObjectSet, fire_id: &str) -> Result<Option<Fire>> {
        let mut unsearched = self.nodes.len();
        let mut found = None;
        while found.is_none()
            && let Some(position) = unsearched.checked_sub(1)
            && let Some(node) = self.nodes.get_mut(position)
        {
            let Node::Page(key) = node else {
                unsearched = position + self.unpack(objects, position).await?;
                continue;
            };
            let mut page: Vec<Fire> = objects.get(*key).await?;
            let first_kept = if position == 0 { self.expired } else { 0 };
            let index = page.iter().rposition(|fire| fire.record.fire_id == fire_id);
            if let Some(index) = index.filter(|&index| index >= first_kept) {
                found = Some(page.remove(index));
                self.litter.push(std::mem::replace(key, objects.put(&page).await?));
            }
            unsearched = position;
        }
        self.build_indexes(objects).await?;
        Ok(found)
    }

    /// The newest fires, newest first, up to `count` of them.
    pub(super) async fn newest(&self, objects: &ObjectSet, count: usize) -> Result<Vec<Fire>> {
        let mut unread = self.nodes.clone();
        let mut fires = Vec::new();
        while fires.len() < count
            && let Some(node) = unread.pop()
        {
            match node {
                Node::Index { key, .. } => unread.extend(objects.get::<Vec<Node>>(key).await?),
                Node::Page(key) => {
                    let first_kept = if unread.is_empty() { self.expired } else { 0 };
                    fires.extend(objects.get::<Vec<Fire>>(key).await?.into_iter().skip(first_kept).rev());
                }
            }
        }
        fires.truncate(count);
        Ok(fires)
    }

    /// Puts an index's nodes in its place, and gives their number.
    async fn unpack(&mut self, objects: &ObjectSet, position: usize) -> Result<usize> {
        let Some(&Node::Index { key, .. }) = self.nodes.get(position) else { return Ok(1) };
        let children: Vec<Node> = objects.get(key).await?;
        let count = children.len();
        self.nodes.splice(position..=position, children);
        self.litter.push(key);
        Ok(count)
    }

    /// Replaces each full row of nodes of one level by an index. The oldest nodes are left out, because expiry would
    /// unpack their index at once.
    async fn build_indexes(&mut self, objects: &ObjectSet) -> Result<()> {
        let is_level = |row: &[Node]| row.is_sorted_by(|a, b| a.level() == b.level());
        while let Some((start, row)) = self.nodes.windows(INDEX).enumerate().skip(INDEX).find(|(_, row)| is_level(row))
        {
            let level = row.first().map_or(0, |node| node.level()).saturating_add(1);
            let index = Node::Index { level, key: objects.put(&row).await? };
            self.nodes.splice(start..start + INDEX, [index]);
        }
        Ok(())
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use backstay::internal::job::{JobState, Ticker};
    use backstay::schedule::{Schedule, Trigger};
    use jiff::Timestamp;

    use super::*;
    use crate::objects::Objects;

    fn fire(number: u64) -> Fire {
        let job = JobState::new("job".into(), Schedule::new(Trigger::At(Timestamp::MAX)), Timestamp::UNIX_EPOCH, 0);
        let mut ticker = Ticker::<RunKeys>::new(job, Timestamp::UNIX_EPOCH);
        let mut record = ticker.trigger();
        record.fire_id = number.to_string();
        Fire { number, record, retry_until: None, is_replaced: false, driver: RunKeys::default() }
    }

    fn numbers(fires: Vec<Fire>) -> Vec<u64> {
        fires.into_iter().map(|fire| fire.number).collect()
    }

    #[tokio::test]
    async fn a_long_history_keeps_its_order_and_a_short_list() {
        let objects = Objects::new(object_store::memory::InMemory::new()).of("jobs", "job");
        let mut archive = Archive::default();
        for page in 0..4500 {
            archive.push(&objects, &[fire(2 * page), fire(2 * page + 1)]).await.unwrap();
            assert!(archive.nodes.len() < 3 * INDEX);
        }
        assert_eq!(numbers(archive.take_oldest(&objects, 301).await.unwrap()), Vec::from_iter(0..301));
        assert!(archive.take(&objects, "300").await.unwrap().is_none(), "it has expired");
        assert_eq!(archive.take(&objects, "5000").await.unwrap().unwrap().number, 5000);
        assert!(archive.nodes.len() < 4 * INDEX, "{}", archive.nodes.len());

        for key in std::mem::take(&mut archive.litter) {
            objects.discard(key).await;
        }
        let kept = (301..9000).filter(|&number| number != 5000);
        assert_eq!(numbers(archive.newest(&objects, usize::MAX).await.unwrap()), Vec::from_iter(kept.clone().rev()));
        assert_eq!(numbers(archive.take_oldest(&objects, usize::MAX).await.unwrap()), Vec::from_iter(kept));
    }
}
