//! Measures, over sockets, what a client does to a provider in trouble. It exits with an error if a goal is missed.
//!
//! `cargo bench -p backstay --features testing --bench resilience`. It needs Linux, and about 4,000 open files.

use std::error::Error;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use backstay::testing::{Loopback, Reply};
use backstay::{ChatRequest, Client, ErrorCode};
use futures_util::{StreamExt, TryStreamExt, stream};

type Outcome<T = bool> = Result<T, Box<dyn Error>>;

const PROTOCOL: &str = "openai-compatible";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let skips = |name: &str| !name.contains(&filter);
    // The long haul comes first, so that memory which the others have freed cannot hide its growth.
    let met = [
        skips("long_haul") || long_haul().await?,
        skips("outage") || outage().await?,
        skips("fallback") || fallback().await?,
        skips("enforced_rate") || enforced_rate().await?,
    ];
    if met.contains(&false) { Err("a goal was missed".into()) } else { Ok(()) }
}

/// Makes the calls, every second one streamed, and counts those that succeed.
async fn drive(client: &Client, calls: usize, at_once: usize) -> usize {
    let call = |number: usize| async move {
        let request = ChatRequest::builder("model").user("Hello").allow_restarts().build()?;
        match number % 2 {
            0 => client.generate(request).await.map(drop),
            _ => client.stream(request).await?.try_for_each(async |_| Ok(())).await,
        }
    };
    let results = stream::iter(0..calls).map(call).buffer_unordered(at_once);
    results.filter(|result| std::future::ready(result.is_ok())).count().await
}

async fn always(reply: Reply) -> Loopback {
    Loopback::from_fn(move |_| reply.clone()).await.without_recording()
}

async fn outage() -> Outcome {
    let server = always(Reply::status(503)).await;
    drive(&server.builder(PROTOCOL).build()?, 1000, 1000).await;
    let per_call = server.request_count() as f64 / 1000.0;
    println!("outage: 1,000 concurrent callers sent {per_call:.3} requests a call (goal: at most 1.3)");
    Ok(per_call <= 1.3)
}

async fn fallback() -> Outcome {
    let (down, up) = (always(Reply::status(503)).await, always(Reply::text("fine")).await);
    let client = down.builder(PROTOCOL).fallback(up.builder("anthropic").build()?, "spare").build()?;
    let succeeded = drive(&client, 1000, 1000).await;
    println!("fallback: {succeeded} of 1000 succeeded, after {} requests to the dead provider", down.request_count());
    Ok(succeeded == 1000)
}

async fn enforced_rate() -> Outcome {
    const PER_MINUTE: u32 = 6000;
    let server = always(Reply::text("fine").after(Duration::from_millis(50))).await.enforcing_rate(PER_MINUTE);
    let client = server.builder(PROTOCOL).requests_per_minute(PER_MINUTE).build()?;
    let start = Instant::now();
    let succeeded = drive(&client, 2000, 200).await;
    let reached = succeeded as f64 / start.elapsed().as_secs_f64() * 60.0 / f64::from(PER_MINUTE);
    let refused = server.refused_count() as f64 / (server.request_count() + server.refused_count()) as f64;
    println!(
        "enforced rate: reached {:.1}% of {PER_MINUTE} a minute with {:.2}% refused (goal: 90%, under 1%)",
        reached * 100.0,
        refused * 100.0
    );
    Ok(reached >= 0.9 && refused < 0.01)
}

async fn long_haul() -> Outcome {
    const AT_ONCE: usize = 200;
    let rng = Mutex::new(fastrand::Rng::with_seed(1));
    let server = Loopback::from_fn(move |_| {
        let reply = Reply::text("A short answer");
        match rng.lock().map_or(0, |mut rng| rng.u32(0..500)) {
            0..30 => Reply::status(503),
            30..45 => Reply::status(429),
            45..70 => reply.cut(),
            70..85 => reply.reset(),
            85..95 => reply.then_fail(backstay::Error::new(ErrorCode::ProviderServerError, "overloaded")),
            95..98 => reply.garbled(),
            98 => reply.stall(),
            99 => Reply::hang(),
            _ => reply,
        }
    });
    let server = server.await.without_recording();
    let client = server.builder(PROTOCOL).timeout(Duration::from_secs(5)).build()?;
    let (mut succeeded, mut samples) = (0, Vec::new());
    for round in 1..=5 {
        succeeded += drive(&client, 20_000, AT_ONCE).await;
        let (kib, files) = (resident_kib()?, std::fs::read_dir("/proc/self/fd")?.count());
        println!(
            "20% faults: after {} calls {succeeded} succeeded, {kib} KiB resident, {files} open files",
            round * 20_000
        );
        samples.push((kib, files));
    }
    // Both ends of each connection are in this process, and the pool also keeps one that a caller began to open before
    // an idle one came free. A leak would be a file for each of some 24,000 faults.
    let first_kib = samples.first().map_or(0, |&(kib, _)| kib);
    let flat = samples.iter().all(|&(kib, files)| kib <= first_kib * 11 / 10 && files <= 4 * AT_ONCE);
    Ok(flat && succeeded >= 95_000)
}

fn resident_kib() -> Outcome<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS in /proc/self/status")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}
