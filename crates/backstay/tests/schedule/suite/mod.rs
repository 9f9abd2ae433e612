//! The rules of jobs that every driver keeps. They run on memory and on a SQLite file in `drivers.rs`, and on Temporal
//! in that crate's live tests. They wait for states and assert no durations, so they fit a paused clock and a real one.

mod history;
mod overlaps;
mod resumes;
mod retries;
mod slots;
pub mod stage;
mod waits;

use backstay::admin::Admin;
use backstay::agent::AgentBuilder;
use backstay::schedule::{ForAgent, JobBuilder};
use backstay::{Outcome, Result};
use stage::Stage;

/// The prompt of every fire.
pub const PROMPT: &str = "Go.";

/// A place that keeps jobs, with nothing in it yet.
pub trait Driver {
    /// A process that serves a job.
    type Server;

    fn admin(&self) -> &(dyn Admin + 'static);

    /// Starts a process that has this job, on [`PROMPT`].
    async fn serve(&self, job: JobBuilder<ForAgent>) -> Self::Server;

    /// Ends such a process, as a deploy does.
    async fn shut_down(&self, server: Self::Server);

    /// Resumes a run of this agent, as an operator does.
    async fn resume(&self, agent: AgentBuilder, run_id: &str) -> Result<Outcome>;
}

/// Runs all cases at once. `make` gives each a driver of its own, by the case's name.
pub async fn run<D: Driver>(make: impl AsyncFn(&'static str) -> D) {
    macro_rules! cases {
        ($($module:ident::$case:ident,)*) => {
            tokio::join!($(Box::pin(async { $module::$case(&Stage(make(stringify!($case)).await)).await })),*)
        };
    }
    cases! {
        history::runs_are_deleted_with_their_records,
        history::a_removed_job_leaves_nothing,
        overlaps::queued_fires_run_in_order,
        overlaps::a_new_fire_replaces_a_running_one,
        overlaps::a_new_fire_replaces_one_in_a_back_off,
        resumes::a_resumed_fire_gets_its_runs_new_outcome_and_no_retry,
        resumes::a_resume_in_a_back_off_ends_the_fire_once,
        resumes::an_old_fire_becomes_the_latest_when_it_is_resumed,
        resumes::a_resumed_fire_that_comes_to_wait_is_continued,
        retries::a_retry_resumes_the_run,
        retries::the_last_failure_is_reported_once,
        retries::the_next_fire_cuts_a_retry_off,
        slots::each_slot_fires_once_with_two_processes,
        slots::missed_and_paused_slots_are_accounted_for,
        waits::the_skips_behind_a_waiting_fire_share_a_record,
        waits::an_unknown_outcome_makes_the_fire_wait_for_a_person,
        waits::a_record_shows_the_unknown_outcomes_that_the_model_was_told_of,
    };
}
