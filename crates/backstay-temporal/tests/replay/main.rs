//! Histories that a real server recorded must replay, or a deploy would strand the runs and jobs in progress.
//!
//! `LIVE_TEMPORAL_RECORD=1 scripts/live/temporal.sh history` records them anew. That is for adding to them: a change
//! that breaks a replay needs a `patched` branch instead.
#![allow(missing_docs, clippy::unwrap_used)]

use backstay_temporal::replay;

const RUN: &str = include_str!("run.json");
const JOB: &str = include_str!("job.json");

#[tokio::test]
async fn a_run_with_tools_and_a_decision_replays() {
    replay(RUN.as_bytes()).await.unwrap();
}

/// Version 0.1.0 ran identical calls twice, told the model of a time-out, and started an approved call while another
/// was held. Its history replays under those rules.
#[tokio::test]
async fn a_run_with_duplicates_and_unknown_outcomes_replays() {
    replay(include_bytes!("unknown-outcomes.json")).await.unwrap();
}

#[tokio::test]
async fn a_job_replays() {
    replay(JOB.as_bytes()).await.unwrap();
}

#[tokio::test]
async fn a_history_that_the_workflow_would_not_write_does_not() {
    let error = replay(RUN.replace("backstay.rest", "backstay.other").as_bytes()).await.unwrap_err();
    assert!(error.message.contains("backstay.other"), "{error}");
}
