//! One browser's place in a run.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::event::RunEvent;
use super::narrator::Narrator;
use crate::error::Result;
use crate::store::{Draft, LiveDraft, Store, StoredStatus, Topic};
use crate::web::Hub;
use crate::web::feed::{Feed, Source};

/// Far longer than recovery needs to take a run up.
const UNATTENDED_AFTER: Duration = Duration::from_secs(3);

/// A run's journal, read as it grows.
pub(in crate::web) struct Journal {
    store: Store,
    run_id: String,
    narrator: Narrator,
    unattended_since: Option<Instant>,
}

/// A run so far.
#[derive(Default)]
pub(in crate::web) struct Story {
    pub(in crate::web) events: Vec<Arc<RunEvent>>,
    /// It has succeeded or failed, or has been deleted.
    pub(in crate::web) is_over: bool,
    /// It has more to do, and no process has taken it up.
    pub(in crate::web) is_unattended: bool,
    open_step: Option<u32>,
}

impl Source for Journal {
    type View = Story;

    async fn read(&mut self, story: &watch::Sender<Story>) -> Result<()> {
        let told = self.narrator.records_told();
        let Some(records) = self.store.records_if_any(&self.run_id, told).await? else {
            story.send_if_modified(|story| told > 0 && !std::mem::replace(&mut story.is_over, true));
            return Ok(());
        };
        let is_unattended = self.is_unattended(records.is_empty()).await?;
        story.send_if_modified(|story| std::mem::replace(&mut story.is_unattended, is_unattended) != is_unattended);
        if !records.is_empty() {
            let events: Vec<_> = records.into_iter().flat_map(|record| self.narrator.tell(record)).collect();
            story.send_modify(|story| {
                story.events.extend(events.into_iter().map(Arc::new));
                (story.is_over, story.open_step) = (self.narrator.is_over(), self.narrator.open_step());
            });
        }
        Ok(())
    }
}

impl Journal {
    async fn is_unattended(&mut self, is_silent: bool) -> Result<bool> {
        let run = if is_silent { self.store.run_summary(&self.run_id).await? } else { None };
        let is_unattended = run.is_some_and(|run| run.status == StoredStatus::Running && !run.attended);
        self.unattended_since = is_unattended.then(|| self.unattended_since.unwrap_or_else(Instant::now));
        Ok(self.unattended_since.is_some_and(|since| since.elapsed() >= UNATTENDED_AFTER))
    }
}

pub(in crate::web) enum Item {
    /// An event from the journal, and its number from 1. It takes the place of any draft.
    Committed(usize, Arc<RunEvent>),
    /// The draft of this step begins, or starts over.
    Draft(u32),
    Incident(Box<RunEvent>),
    Reasoning(String),
    Text(String),
}

pub(in crate::web) struct Follower {
    feed: Arc<Feed<Journal>>,
    story: watch::Receiver<Story>,
    _live: LiveDraft,
    draft: watch::Receiver<Draft>,
    /// How many events it has had.
    pub(in crate::web) seen: usize,
    in_draft: Option<DraftPlace>,
}

#[derive(Default)]
struct DraftPlace {
    edition: u64,
    incidents: usize,
    reasoning: usize,
    text: usize,
}

impl Hub {
    /// Starts before the first event of a run, which need not exist yet.
    pub(in crate::web) async fn follow(&self, run_id: &str) -> Result<Follower> {
        let live = self.store.live_draft(run_id);
        let feed = self.runs.get_or(run_id, || {
            let changes = self.store.subscribe(Topic::Journal(run_id.to_owned()));
            let (store, run_id) = (self.store.clone(), run_id.to_owned());
            let journal = Journal { store, run_id, narrator: Narrator::default(), unattended_since: None };
            Feed::start(journal, changes)
        });
        feed.refresh().await?;
        Ok(Follower { story: feed.view(), feed, draft: live.subscribe(), _live: live, seen: 0, in_draft: None })
    }
}

impl Follower {
    pub(in crate::web) fn story(&self) -> watch::Ref<'_, Story> {
        self.story.borrow()
    }

    /// Whether it has had the last event of a run that is over.
    pub(in crate::web) fn is_done(&self) -> bool {
        let story = self.story();
        story.is_over && self.seen >= story.events.len()
    }

    pub(in crate::web) async fn refresh(&self) -> Result<()> {
        self.feed.refresh().await
    }

    /// Waits until [`next`](Self::next) may have more.
    pub(in crate::web) async fn changed(&mut self) {
        // Neither fails, as the follower holds both senders.
        tokio::select! {
            _ = self.story.changed() => {}
            _ = self.draft.changed() => {}
        }
    }

    /// The next item, if there is one now. Deltas that piled up come as one.
    pub(in crate::web) fn next(&mut self) -> Option<Item> {
        let story = self.story.borrow_and_update();
        if let Some(event) = story.events.get(self.seen) {
            (self.seen, self.in_draft) = (self.seen + 1, None);
            return Some(Item::Committed(self.seen, Arc::clone(event)));
        }
        let draft = self.draft.borrow_and_update();
        // A draft may be ahead of what has been read of the journal.
        let step = draft.step.filter(|&step| story.open_step == Some(step))?;
        let Some(place) = self.in_draft.as_mut().filter(|place| place.edition == draft.edition) else {
            self.in_draft = Some(DraftPlace { edition: draft.edition, ..DraftPlace::default() });
            return Some(Item::Draft(step));
        };
        while let Some(incident) = draft.incidents.get(place.incidents) {
            place.incidents += 1;
            if let Some(event) = RunEvent::of_incident(incident) {
                return Some(Item::Incident(Box::new(event)));
            }
        }
        let reasoning = unread(&draft.reasoning, &mut place.reasoning).map(Item::Reasoning);
        reasoning.or_else(|| unread(&draft.text, &mut place.text).map(Item::Text))
    }
}

fn unread(text: &str, place: &mut usize) -> Option<String> {
    text.get(std::mem::replace(place, text.len())..).filter(|rest| !rest.is_empty()).map(str::to_owned)
}
