//! What `jobs` prints. Nothing here reads a store.

use std::collections::HashSet;

use backstay::Error;
use backstay::schedule::{JobInfo, RunRecord};
use serde_json::json;

use crate::console::Console;
use crate::console::text::{self, one_line};
use crate::failure::{CommandResult, Failure};
use crate::manifest::Manifest;

const NOTHING: &str = "-";

pub fn list(
    jobs: &[JobInfo],
    manifest: Option<&Manifest>,
    is_served: Option<bool>,
    console: &Console,
) -> CommandResult {
    let stored: HashSet<_> = jobs.iter().map(|job| &job.name).collect();
    let new: Vec<_> = manifest.iter().flat_map(|it| &it.jobs).filter(|(name, _)| !stored.contains(name)).collect();
    let state = |job: &JobInfo| match () {
        () if manifest.is_some_and(|manifest| !manifest.jobs.contains_key(&job.name)) => "removed",
        () if job.paused => "paused",
        () if job.next_runs.is_empty() => "over",
        () => "active",
    };
    if console.wants_json() {
        let described = jobs.iter().map(|job| {
            let mut described = json!(job);
            described.as_object_mut().map(|fields| fields.insert("state".into(), state(job).into()));
            described
        });
        let new = new.iter().map(|(name, job)| {
            json!({ "name": name, "agent": job.agent, "schedule": job.schedule, "paused": false, "state": "new" })
        });
        return console.json(&json!({ "jobs": described.chain(new).collect::<Vec<_>>(), "served": is_served }));
    }
    let rows = jobs.iter().map(|job| {
        let next = job.next_runs.first().filter(|_| state(job) == "active");
        [
            job.name.clone(),
            state(job).to_owned(),
            job.schedule.trigger.to_string(),
            next.map_or(NOTHING.to_owned(), |&at| text::time(at)),
            job.recent.first().map_or(NOTHING.to_owned(), |record| record.status.to_string()),
            job.counters.succeeded.to_string(),
            job.counters.failed.to_string(),
            job.counters.skipped.to_string(),
        ]
    });
    let new = new.iter().map(|(name, job)| {
        [name, "new", &job.schedule.trigger.to_string(), NOTHING, NOTHING, "0", "0", "0"].map(str::to_owned)
    });
    console.table(["JOB", "STATE", "SCHEDULE", "NEXT", "LAST", "SUCCEEDED", "FAILED", "SKIPPED"], rows.chain(new))?;
    if is_served == Some(false) {
        console.note("No `backstay serve` is running, so nothing fires.");
    }
    Ok(())
}

pub fn history(records: &[RunRecord], console: &Console) -> CommandResult {
    if console.wants_json() {
        return console.json(&json!({ "records": records }));
    }
    let row = |record: &RunRecord| {
        let took = took(record).unwrap_or(NOTHING.to_owned());
        [record.fire_id.clone(), record.status.to_string(), record.attempt.to_string(), took, detail(record)]
    };
    console.table(["FIRE", "STATUS", "ATTEMPTS", "TOOK", "DETAIL"], records.iter().map(row))
}

/// A job that has just been paused or resumed.
pub fn switched(job: &JobInfo, console: &Console) -> CommandResult {
    if console.wants_json() {
        return console.json(job);
    }
    console.line(&match job.next_runs.first() {
        _ if job.paused => format!("{} is paused. A fire that is under way goes on.", job.name),
        Some(&next) => format!("{} is active, and next fires at {}.", job.name, text::time(next)),
        None => format!("{} is not paused, but its schedule is over.", job.name),
    })
}

/// A fire that the overlap policy refused is a failure.
pub fn triggered(record: &RunRecord, is_served: Option<bool>, console: &Console) -> CommandResult {
    if record.status.is_finished() {
        let problem = format!("`{}` has an unfinished fire, so its overlap policy skipped this one", record.job);
        let fields = [("record".to_owned(), json!(record))].into_iter().collect();
        return Err(Failure::Work { error: Error::conflict(problem), fields });
    }
    if is_served == Some(false) {
        console.warn("No `backstay serve` has this job. The fire waits for one.");
    }
    if console.wants_json() {
        return console.json(&json!({ "fire_id": record.fire_id, "record": record, "served": is_served }));
    }
    console.line(&format!("Queued {}", record.fire_id))
}

pub fn removed(name: &str, console: &Console) -> CommandResult {
    if console.wants_json() {
        return console.json(&json!({ "removed": name }));
    }
    console.line(&format!("Deleted {name} and its history."))
}

/// From the first attempt to the outcome.
pub fn took(record: &RunRecord) -> Option<String> {
    record.finished_at?.duration_since(record.fired_at?).try_into().ok().map(text::elapsed)
}

/// What there is to say of a fire besides its status.
pub fn detail(record: &RunRecord) -> String {
    let tools: Vec<_> = record.unknown_outcomes.iter().map(|call| call.name.as_str()).collect();
    if tools.is_empty() {
        return reason_or_output(record);
    }
    format!("[unknown outcome of {}] {}", one_line(&tools.join(", "), 100), reason_or_output(record))
}

fn reason_or_output(record: &RunRecord) -> String {
    match (&record.skipped, &record.error, &record.output) {
        (Some(skipped), ..) if skipped.count > 1 => {
            let over = if skipped.more { "over " } else { "" };
            format!("{}: {over}{} slots, through {}", skipped.reason, skipped.count, text::time(skipped.through))
        }
        (Some(skipped), ..) => skipped.reason.to_string(),
        (_, Some(error), _) => one_line(&error.to_string(), 300),
        (.., Some(output)) => one_line(&record.output_text().map_or_else(|| output.to_string(), str::to_owned), 60),
        _ => String::new(),
    }
}
