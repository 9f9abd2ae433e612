//! What jobs cost, in CPU time of the whole process, with a store on disk. It prints one JSON object a line.
//!
//! `cargo bench -p backstay --features schedule --bench jobs [-- fire|burst|idle]`; `TMPDIR` says where the store goes.

use std::time::{Duration, Instant};

use backstay::Store;
use backstay::error::BoxError;
use backstay::schedule::{ScheduledJob, Scheduler};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for name in ["fire", "burst", "idle"] {
        if !chosen.is_empty() && !chosen.iter().any(|it| it == name) {
            continue;
        }
        let folder = tempfile::tempdir()?;
        let scheduler = Scheduler::new(Store::open(folder.path().join("store.db")).await?);
        let figures = match name {
            "fire" => due_together(&scheduler, 1_000, 10, Duration::from_secs(2)).await?,
            "burst" => due_together(&scheduler, 10_000, 1, Duration::from_secs(20)).await?,
            _ => idle(&scheduler, 100_000, Duration::from_secs(20)).await?,
        };
        println!("{}", json!({ name: figures }));
        scheduler.shutdown(Duration::from_secs(10)).await;
    }
    Ok(())
}

/// Empty jobs that are all due at one instant, `rounds` times.
async fn due_together(scheduler: &Scheduler, count: u32, rounds: u32, gap: Duration) -> Result<Value, BoxError> {
    let (lead, began) = (Duration::from_secs(2) + Duration::from_millis(count.into()), Instant::now());
    let jobs = register(scheduler, count, Timestamp::now() + lead, gap).await?;
    let quiet = lead.checked_sub(began.elapsed()).ok_or("the jobs were due before they were all registered")?;
    let before = cpu_time()?;
    sleep(quiet + gap * rounds - gap / 10).await;
    let cpu = cpu_time()? - before;

    let (mut succeeded, mut slowest) = (0_u32, Duration::ZERO);
    for job in jobs {
        for record in job.history(usize::MAX).await?.iter().rev().take(rounds as usize) {
            if let Some(finished) = record.finished_at.filter(|_| record.status.to_string() == "succeeded") {
                succeeded += 1;
                slowest = slowest.max(finished.duration_since(record.scheduled_at).unsigned_abs());
            }
        }
    }
    if succeeded != count * rounds {
        return Err(format!("only {succeeded} of {} fires succeeded", count * rounds).into());
    }
    let per_fire = cpu.as_secs_f64() * 1e6 / f64::from(succeeded);
    Ok(json!({"jobs": count, "fires": succeeded, "cpu_us_per_fire": per_fire, "slowest_ms": slowest.as_millis()}))
}

async fn idle(scheduler: &Scheduler, count: u32, window: Duration) -> Result<Value, BoxError> {
    let (day, began) = (Duration::from_secs(24 * 3600), Instant::now());
    register(scheduler, count, Timestamp::now() + day, day).await?;
    let registering = began.elapsed();
    sleep(Duration::from_secs(2)).await;
    let before = cpu_time()?;
    sleep(window).await;
    let percent = (cpu_time()? - before).div_duration_f64(window) * 100.0;
    Ok(json!({"jobs": count, "percent_of_a_core": percent, "registering_secs": registering.as_secs_f64()}))
}

async fn register(
    scheduler: &Scheduler,
    count: u32,
    first: Timestamp,
    gap: Duration,
) -> Result<Vec<ScheduledJob>, BoxError> {
    let one = |number| scheduler.every(gap).start_at(first).name(format!("job-{number}")).invoke(|_| async { Ok(()) });
    Ok(stream::iter(0..count).map(one).buffer_unordered(1000).try_collect().await?)
}

fn cpu_time() -> Result<Duration, BoxError> {
    Ok(rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into()?)
}
