//! One measurement of one contestant on one workload. Every result is checked.

use std::process::exit;
use std::sync::Arc;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::contestants::{self, Contestant, Setup};
use crate::data::*;

/// Each workload's name and unit.
pub const WORKLOADS: [(&str, &str); 15] = [
    ("bulk", "us/event"),
    ("varied", "us/event"),
    ("each", "us/event"),
    ("paced", "us/event"),
    ("anthropic", "us/event"),
    ("small", "us/call"),
    ("history", "us/call"),
    ("fresh", "us/call"),
    ("agent50", "us/step"),
    ("agent200", "us/step"),
    ("object10", "ms/object"),
    ("object100", "ms/object"),
    ("embed", "ms/call"),
    ("embed64", "ms/call"),
    ("rss", "KiB/stream"),
];

fn cpu_micros() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64
}

fn rss_kib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    status.lines().find_map(|l| l.strip_prefix("Rss:")).unwrap().trim_end_matches("kB").trim().parse().unwrap()
}

/// CPU microseconds per run: one warm-up, then at least 200 ms. A run of over a second is its own sample.
async fn cpu_per_run<F: Future>(run: impl Fn() -> F) -> f64 {
    let start = cpu_micros();
    run().await;
    let first = cpu_micros() - start;
    if first > 1e6 {
        return first;
    }
    let (start, mut runs) = (cpu_micros(), 0);
    while cpu_micros() - start < 2e5 {
        for _ in 0..if first < 2e3 { 20 } else { 1 } {
            run().await;
            runs += 1;
        }
    }
    (cpu_micros() - start) / runs as f64
}

/// One figure, or `None` if the contestant has no such feature.
pub async fn sample(name: &str, workload: &str, port: u16) -> Option<f64> {
    let s: &'static Setup = Box::leak(Box::new(Setup {
        workload: workload.into(),
        base: format!("http://127.0.0.1:{port}/{workload}"),
        anthropic: workload == "anthropic",
        steps: workload.strip_prefix("agent").map_or(0, |n| n.parse().unwrap()),
        conversation: match workload {
            "history" | "fresh" => {
                (0..MESSAGES).map(|i| (i % 2 == 0 || i + 1 == MESSAGES, prose(i, MESSAGE_BYTES))).collect()
            }
            _ => vec![(true, "What is the capital of France?".into())],
        },
        inputs: (0..VECTORS).map(|i| prose(i, 40)).collect(),
        tool_result: prose(7, MESSAGE_BYTES),
    }));
    let floor = matches!(name, "hyper" | "reqwest");
    let c: &'static dyn Contestant = Box::leak(contestants::new(name, s)?);
    // A floor does not parse, so it is checked by size: hyper itself rejects a cut body.
    let check = move |got: usize, want: usize| assert!(if floor { got > want } else { got == want }, "{got} != {want}");
    Some(match workload {
        "bulk" | "varied" | "each" | "paced" | "anthropic" => {
            let events = if workload == "paced" { PACED_EVENTS } else { EVENTS };
            let want = match workload {
                _ if floor => events * 110,
                "varied" => (0..events).map(|i| varied_token(i).len()).sum(),
                _ => text_len(events),
            };
            let run = move || async move {
                let mut got = 0;
                c.stream(&mut |n| got += n).await;
                check(got, want);
            };
            cpu_per_run(run).await / events as f64
        }
        "small" | "history" | "fresh" => cpu_per_run(move || async move { check(c.unary().await, ANSWER.len()) }).await,
        "agent50" | "agent200" => {
            let run = move || async move {
                let (steps, answer) = c.agent().await;
                assert_eq!(steps, s.steps);
                check(answer, ANSWER.len());
            };
            cpu_per_run(run).await / s.steps as f64
        }
        "object10" | "object100" => {
            drop(c.object()?);
            let bytes = workload[6..].parse::<usize>().unwrap() * 1000;
            let want = object(bytes).1;
            let run = move || async move {
                let (partials, items) = c.object().unwrap().await;
                check(items, want);
                // backstay gives a partial object every 50 ms, and the others one for every few bytes.
                let least = if name == "backstay" { 1 } else { bytes / 16 };
                assert!(floor || partials >= least, "only {partials} partial objects");
            };
            cpu_per_run(run).await / 1e3
        }
        "embed" | "embed64" => {
            drop(c.embed(workload == "embed64")?);
            let run = move || async move {
                let (floats, last) = c.embed(workload == "embed64").unwrap().await;
                check(floats, VECTORS * DIMENSIONS);
                assert!(floor || (last - component(VECTORS - 1, DIMENSIONS - 1)).abs() < 1e-7);
            };
            cpu_per_run(run).await / 1e3
        }
        "rss" => {
            let want = if floor { (HELD_EVENTS + 1) * 235 } else { text_len(HELD_EVENTS) };
            let open = move |streams| async move {
                for _ in 0..streams {
                    let ready = Arc::new(tokio::sync::Notify::new());
                    let (signal, mut got) = (ready.clone(), 0);
                    tokio::spawn(async move {
                        let mut sink = |n: usize| {
                            got += n;
                            if got >= want {
                                signal.notify_one();
                            }
                        };
                        c.stream(&mut sink).await;
                        eprintln!("a held stream ended");
                        exit(1);
                    });
                    ready.notified().await;
                }
            };
            open(10).await;
            let before = rss_kib();
            open(2000).await;
            (rss_kib() - before) / 2000.0
        }
        _ => panic!("unknown workload"),
    })
}
