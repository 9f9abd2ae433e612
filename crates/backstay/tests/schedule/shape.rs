//! The main calls of a job, written as a user writes them.

use std::time::Duration;

use backstay::{Agent, Backoff, ErrorCode, Retry};

fn alert(_: &Option<backstay::Error>) {}

#[rustfmt::skip]
async fn shape(agent: Agent) -> backstay::Result<()> {
    let job = agent.cron("0 7 * * MON-FRI")
        .tz("Europe/Paris")
        .retry(Retry::builder().max_attempts(4).backoff(Backoff::Exponential).base(Duration::from_secs(2))
            .retry_on([ErrorCode::Timeout, ErrorCode::Transport]).build()?)
        .on_error(|record| alert(&record.error))
        .invoke("List late orders.")                  // text or messages; resolves once the job is registered
        .await?;
    job.wait().await;
    Ok(())
}

/// It would wait for ever, so the check is that it compiles, and to a future that can be spawned.
#[test]
fn a_jobs_shape_compiles() {
    fn spawnable<F: Future + Send + 'static>(_: fn(Agent) -> F) {}
    spawnable(shape);
}
