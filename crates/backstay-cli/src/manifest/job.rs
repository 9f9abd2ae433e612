//! `[jobs.NAME]`: an agent and a prompt on a schedule.

use std::path::PathBuf;
use std::time::Duration;

use backstay::internal::job::check_name;
use backstay::model::JsonObject;
use backstay::policy::RetryBuilder;
use backstay::schedule::{Cron, ForAgent, Jitter, JobBuilder, Misfire, Overlap, Schedule, Trigger};
use backstay::tool::Command;
use backstay::{Agent, Backoff, Error, ErrorCode, Result, Retry};
use jiff::Timestamp;
use serde_json::Value;

use super::command::CommandSpec;
use super::{Scope, Table};
use crate::input;
use crate::settings::Set;
use crate::variables::Variables;

/// The cap of a policy that takes one, where the manifest gives none.
const DEFAULT_LIMIT: u32 = 10;

const BACKOFFS: [(&str, Backoff); 3] =
    [("constant", Backoff::Constant), ("linear", Backoff::Linear), ("exponential", Backoff::Exponential)];

#[derive(Clone, Debug)]
pub struct JobSpec {
    pub agent: String,
    pub prompt: String,
    pub schedule: Schedule,
    pub hook_timeout: Duration,
    retry: Option<Retry>,
    history_limit: Option<u32>,
    context: Option<JsonObject>,
    pub(super) hooks: Vec<(Hook, CommandSpec)>,
}

/// When one of a job's commands runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Fire,
    Success,
    Error,
    Skip,
    Waiting,
}

impl Hook {
    const ALL: [Self; 5] = [Self::Fire, Self::Success, Self::Error, Self::Skip, Self::Waiting];

    pub fn key(self) -> &'static str {
        match self {
            Self::Fire => "on_fire",
            Self::Success => "on_success",
            Self::Error => "on_error",
            Self::Skip => "on_skip",
            Self::Waiting => "on_waiting",
        }
    }
}

impl JobSpec {
    pub(super) fn read(table: &mut Table<'_>, scope: &Scope) -> Self {
        table.insist(&["agent"]);
        table.require_either("prompt", "prompt_file");
        let from_file = |path: PathBuf| input::file(&scope.folder.join(path)).map_err(message).and_then(not_blank);
        let hook = |hook: Hook| Some((hook, CommandSpec::read(table, hook.key(), scope)?));
        Self {
            hooks: Hook::ALL.into_iter().filter_map(hook).collect(),
            hook_timeout: table.duration("hook_timeout").unwrap_or(Duration::from_secs(60)),
            agent: scope.agents.one(table, "agent").unwrap_or_default(),
            prompt: table.parse("prompt", not_blank).or(table.parse("prompt_file", from_file)).unwrap_or_default(),
            schedule: schedule(table),
            retry: table.table("retry", retry).flatten(),
            history_limit: table.count("history_limit"),
            context: table.object("context"),
        }
    }

    /// Refuses here what registering would, so that a reload never stops halfway for it.
    pub(super) fn check_names(top: &Table<'_>) {
        for error in top.names("jobs").iter().filter_map(|name| check_name(name).err()) {
            top.reject("jobs", &error.message);
        }
    }

    /// All of the job but its hooks and its prompt.
    pub fn builder(&self, name: &str, agent: &Agent) -> JobBuilder<ForAgent> {
        (agent.schedule(self.schedule.clone()).name(name))
            .set(self.retry.clone(), JobBuilder::retry)
            .set(self.history_limit, JobBuilder::history_limit)
            .set(self.context.as_ref(), JobBuilder::context)
    }

    pub fn commands(&self, variables: &Variables) -> Result<Vec<(Hook, Command)>> {
        self.hooks.iter().map(|(hook, command)| Ok((*hook, command.build(variables)?))).collect()
    }
}

fn schedule(table: &mut Table<'_>) -> Schedule {
    // If the trigger is wrong, the whole manifest is refused, so this placeholder never fires.
    let mut schedule = Schedule::new(trigger(table).unwrap_or(Trigger::Every(Duration::from_secs(1))));
    schedule.start_at = table.parse("start_at", instant);
    schedule.end_at = table.parse("end_at", instant);
    schedule.max_runs = table.count("max_runs");
    schedule.jitter = jitter(table);
    schedule.misfire = misfire(table);
    schedule.misfire_grace = table.duration("misfire_grace").unwrap_or(schedule.misfire_grace);
    schedule.overlap = overlap(table);
    if let Err(error) = schedule.validate() {
        table.reject_all(&error.message);
    }
    schedule
}

fn trigger(table: &mut Table<'_>) -> Option<Trigger> {
    if ["cron", "every", "at"].into_iter().filter(|key| table.has(key)).count() != 1 {
        table.reject_all("give exactly one of `cron`, `every` and `at`");
    }
    table.only_with("cron", &["tz"]);
    let zone = table.parse("tz", |zone: String| Cron::new("@daily", &zone).map(|_| zone).map_err(message));
    let cron = table.parse("cron", |text: String| Cron::new(&text, zone.as_deref().unwrap_or("UTC")).map_err(message));
    let every = table.duration("every");
    let at = table.parse("at", instant);
    cron.map(Trigger::Cron).or(every.map(Trigger::Every)).or(at.map(Trigger::At))
}

fn jitter(table: &mut Table<'_>) -> Option<Jitter> {
    if !table.has_table("jitter") {
        return table.duration("jitter").map(|max| Jitter::new(Duration::ZERO, max));
    }
    let range = |range: &mut Table<'_>| {
        range.insist(&["max"]);
        let min = range.duration_or_zero("min");
        let max = range.duration("max");
        let seed = range.get("seed");
        Some(Jitter::new(min.unwrap_or_default(), max?).set(seed, Jitter::seed))
    };
    table.table("jitter", range).flatten()
}

fn misfire(table: &mut Table<'_>) -> Misfire {
    let limit = table.count("misfire_limit");
    let fire_now = Misfire::FireNow(limit.unwrap_or(DEFAULT_LIMIT));
    let choices = [("coalesce", Misfire::Coalesce), ("skip", Misfire::Skip), ("fire_now", fire_now)];
    let policy = table.choice("misfire", &choices).unwrap_or_default();
    if limit.is_some() && policy != fire_now {
        table.reject("misfire_limit", r#"this goes only with misfire = "fire_now""#);
    }
    policy
}

fn overlap(table: &mut Table<'_>) -> Overlap {
    let limit = table.count("overlap_limit");
    let most = limit.unwrap_or(DEFAULT_LIMIT);
    let queue = Overlap::Queue(most);
    let allow = Overlap::Allow(most);
    let choices = [("skip", Overlap::Skip), ("queue", queue), ("replace", Overlap::Replace), ("allow", allow)];
    let policy = table.choice("overlap", &choices).unwrap_or_default();
    if limit.is_some() && ![queue, allow].contains(&policy) {
        table.reject("overlap_limit", r#"this goes only with overlap = "queue" or "allow""#);
    }
    policy
}

fn retry(table: &mut Table<'_>) -> Option<Retry> {
    // The library's default of one attempt would make the whole table do nothing.
    table.insist(&["max_attempts"]);
    let builder = Retry::builder()
        .set(table.count("max_attempts"), RetryBuilder::max_attempts)
        .set(table.choice("backoff", &BACKOFFS), RetryBuilder::backoff)
        .set(table.duration_or_zero("base"), RetryBuilder::base)
        .set(table.get("factor"), RetryBuilder::factor)
        .set(table.duration("max_delay"), RetryBuilder::max_delay)
        .set(table.get::<Vec<ErrorCode>>("retry_on"), RetryBuilder::retry_on);
    builder.build().map_err(|error| table.reject_all(error.message.trim_start_matches("retry: "))).ok()
}

/// Takes TOML's own dates too, which serde hands over as a table of one text.
fn instant(value: Value) -> Result<Timestamp, String> {
    let value = value.as_object().and_then(|date| date.values().next()).unwrap_or(&value);
    let parsed = value.as_str().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| format!("expected a time with its offset, like \"2027-06-01T09:00:00Z\", found {value}"))
}

fn not_blank(prompt: String) -> Result<String, String> {
    if prompt.trim().is_empty() { Err("the prompt is empty".to_owned()) } else { Ok(prompt) }
}

fn message(error: Error) -> String {
    error.message.clone()
}
