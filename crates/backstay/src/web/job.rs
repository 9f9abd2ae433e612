//! `GET /jobs/{name}/events`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::request::Parts;
use axum::response::Response;
use axum::response::sse::Event;
use futures_util::stream;
use serde_json::json;
use tokio::sync::watch;

use super::feed::{Feed, Source};
use super::refusal::Refusal;
use super::shown::error_json;
use super::sse::last_event_id;
use super::{Access, Hub};
use crate::error::Result;
use crate::schedule::{FireStatus, RunRecord, Skipped};
use crate::store::{Store, Topic};

/// How many finished records a browser gets that names no event.
const RECENT: u32 = 20;

/// Far more than an overlap policy keeps unfinished.
const MOST_OPEN: usize = 100_000;

pub(super) async fn events(
    State(hub): State<Arc<Hub>>,
    Path(name): Path<String>,
    request: Parts,
) -> Result<Response, Refusal> {
    let after = last_event_id(&request, Place::parse);
    let details = hub.grant(request, Access::Job { name: name.clone() }).await?.details;
    let (after, store) = (after?, hub.store.clone());
    let feed = hub.jobs.get_or(&name, || {
        Feed::start(History { store, name: name.clone() }, hub.store.subscribe(Topic::Fires(name.clone())))
    });
    feed.refresh().await?;
    let view = feed.view();
    let (job, place) = {
        let fires = view.borrow();
        let job = fires.job.ok_or_else(|| Refusal::missing("job"))?;
        // An id past the end is that of an earlier job of this name.
        (job, after.filter(|place| place.latest <= fires.latest()).unwrap_or_else(|| Place::recent(&fires)))
    };
    Ok(hub.respond(stream::unfold((feed, view, place), move |(feed, mut view, mut place)| async move {
        loop {
            let next = {
                let fires = view.borrow_and_update();
                fires.job.filter(|&now| now == job)?;
                place.advance(&fires)
            };
            match next {
                Some(record) => return Some((encode(&record, &place, details), (feed, view, place))),
                None => view.changed().await.ok()?,
            }
        }
    })))
}

fn encode(record: &RunRecord, place: &Place, details: bool) -> Result<Event, axum::Error> {
    let mut fields = serde_json::to_value(RunRecord { error: None, ..record.clone() }).map_err(axum::Error::new)?;
    if let (Some(slot), Some(error)) = (fields.get_mut("error"), &record.error) {
        *slot = error_json(error, details);
    }
    Event::default().id(place.id()).json_data(json!({ "type": "fire", "record": fields }))
}

/// A job's records, read as they change.
pub(super) struct History {
    store: Store,
    name: String,
}

#[derive(Default)]
pub(super) struct Fires {
    /// The job's key in the store, while it exists.
    job: Option<i64>,
    /// What the store keeps, by number.
    records: BTreeMap<u64, Arc<RunRecord>>,
    unfinished: BTreeSet<u64>,
}

impl Fires {
    fn latest(&self) -> u64 {
        self.records.last_key_value().map_or(0, |(&number, _)| number)
    }
}

impl Source for History {
    type View = Fires;

    async fn read(&mut self, view: &watch::Sender<Fires>) -> Result<()> {
        let (job, latest, unfinished) = {
            let fires = view.borrow();
            (fires.job, fires.latest(), fires.unfinished.iter().copied().collect())
        };
        let found = self.store.job_changes(&self.name, job, latest, unfinished).await?;
        view.send_if_modified(|fires| {
            let mut changed = found.as_ref().map(|found| found.job) != job;
            if changed {
                *fires = Fires::default();
            }
            let Some(found) = found else { return changed };
            fires.job = Some(found.job);
            // One that was unfinished and is not found has ended and been dropped from the history since.
            let was_unfinished = std::mem::take(&mut fires.unfinished);
            let before: BTreeMap<_, _> =
                was_unfinished.iter().filter_map(|it| fires.records.remove_entry(it)).collect();
            for (number, record) in found.records {
                let old = before.get(&number).or_else(|| fires.records.get(&number));
                changed |= old.is_none_or(|old| stage(old) != stage(&record));
                fires.unfinished.extend((!record.status.is_finished()).then_some(number));
                fires.records.insert(number, Arc::new(record));
            }
            let dropped = fires.records.extract_if(..found.oldest_kept, |number, _| !fires.unfinished.contains(number));
            dropped.for_each(drop);
            changed
        });
        Ok(())
    }
}

/// What a browser is told about when it changes.
type Stage = (FireStatus, u32, bool, Option<Skipped>);

fn stage(record: &RunRecord) -> Stage {
    (record.status, record.attempt, record.retry_at.is_some(), record.skipped)
}

/// A browser's place. Fires finish out of order, so one number would either repeat outcomes or lose them.
#[derive(Default)]
struct Place {
    /// The newest record that it has had.
    latest: u64,
    /// Those whose outcome it lacks or that may yet grow, and what it was last told on this connection.
    open: BTreeMap<u64, Option<Stage>>,
}

impl Place {
    fn recent(fires: &Fires) -> Self {
        let latest = fires.latest().saturating_sub(RECENT.into());
        Self { latest, open: fires.unfinished.range(..=latest).map(|&number| (number, None)).collect() }
    }

    fn advance(&mut self, fires: &Fires) -> Option<Arc<RunRecord>> {
        self.open.retain(|&number, told| {
            let is_settled = |record: &RunRecord| record.status.is_finished() && number < fires.latest();
            fires.records.get(&number).is_some_and(|record| !is_settled(record) || Some(stage(record)) != *told)
        });
        let is_news = |(number, told): (&u64, &Option<Stage>)| {
            fires.records.get_key_value(number).filter(|(_, record)| Some(stage(record)) != *told)
        };
        let changed = self.open.iter().find_map(is_news);
        let (&number, record) = changed.or_else(|| fires.records.range(self.latest.checked_add(1)?..).next())?;
        self.latest = self.latest.max(number);
        let may_grow = record.skipped.is_some() && number == fires.latest();
        match record.status.is_finished() && !may_grow {
            true => self.open.remove(&number),
            false => self.open.insert(number, Some(stage(record))),
        };
        Some(Arc::clone(record))
    }

    /// `latest`, and then the open numbers in ranges: `41.12-12.39-41`.
    fn id(&self) -> String {
        let open: Vec<u64> = self.open.keys().copied().collect();
        let ranges =
            open.chunk_by(|a, b| a + 1 == *b).filter_map(|run| Some(format!(".{}-{}", run.first()?, run.last()?)));
        std::iter::once(self.latest.to_string()).chain(ranges).collect()
    }

    fn parse(id: &str) -> Option<Self> {
        let mut parts = id.split('.');
        let mut place = Self { latest: parts.next()?.parse().ok()?, ..Self::default() };
        let mut room = MOST_OPEN;
        for range in parts {
            let (first, last) = range.split_once('-')?;
            for number in first.parse::<u64>().ok()?..=last.parse().ok().filter(|&last| last <= place.latest)? {
                room = room.checked_sub(1)?;
                place.open.insert(number, None);
            }
        }
        Some(place)
    }
}
