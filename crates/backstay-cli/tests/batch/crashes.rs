use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use backstay::Store;
use backstay::store::{RunFilter, StoredStatus};
use backstay::testing::Reply;

use crate::rig::{Rig, numbered};

#[tokio::test]
async fn a_batch_survives_three_kills() {
    killed_three_times(200, "8").await;
}

#[tokio::test]
#[ignore = "takes minutes, and needs Linux"]
async fn memory_does_not_grow_with_the_rows() {
    let (small, large) = (killed_three_times(5_000, "64").await, killed_three_times(50_000, "64").await);
    assert!(small > 0 && large < small * 5 / 4, "{small} KiB and {large} KiB");
}

/// One row in ten meets a fault at first, and one in fifty always. Gives the peak memory in KiB.
async fn killed_three_times(rows: usize, concurrency: &str) -> u64 {
    let sent: Arc<Vec<AtomicU32>> = Arc::new((0..=rows).map(|_| AtomicU32::new(0)).collect());
    let counts = sent.clone();
    let rig = Rig::new(numbered(rows), move |prompt| {
        let row: usize = prompt.parse().unwrap();
        match (row % 50, counts[row].fetch_add(1, SeqCst)) {
            (0, _) => Some(Reply::status(400)),
            (10, 0) => Some(Reply::status(503)),
            (20, 0) => Some(Reply::status(500)),
            (30, 0) => Some(Reply::rate_limited(Duration::ZERO)),
            (40, 0) => Some(Reply::text(prompt).reset()),
            _ => None,
        }
    });
    let Rig { project, server } = rig.await;
    let rig = Rig { project, server: server.without_recording() };
    let (mut committed, mut peak, began) = (HashMap::new(), 0, Instant::now());
    for kill_at in [rows / 4, rows / 2, rows * 3 / 4, usize::MAX] {
        let mut child =
            rig.command_on("in.csv", &["--concurrency", concurrency, "--lease", "1h", "-q"]).spawn().unwrap();
        let status = format!("/proc/{}/status", child.id().unwrap());
        while child.try_wait().unwrap().is_none() && rig.server.request_count() < kill_at {
            peak = peak.max(peak_memory(&status).unwrap_or(0));
            tokio::time::sleep(Duration::from_millis(if rows > 1000 { 20 } else { 1 })).await;
        }
        drop(child.kill().await);
        for row in committed_rows(&rig).await {
            committed.entry(row).or_insert(sent[row].load(SeqCst));
        }
    }
    assert_eq!(committed.len(), rows);
    committed.iter().for_each(|(&row, &then)| assert_eq!(sent[row].load(SeqCst), then, "row {row} was sent again"));
    let expected = (1..=rows).map(|row| if row % 50 == 0 { "failed".to_owned() } else { row.to_string() });
    assert!(expected.eq(rig.answers()), "{:?}", rig.lines().iter().find(|line| line["error"]["retryable"] == true));
    println!("{rows} rows: {} requests, {:.0?}, peak {peak} KiB", rig.server.request_count(), began.elapsed());
    peak
}

fn peak_memory(status: &str) -> Option<u64> {
    std::fs::read_to_string(status).ok()?.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()
}

/// By the store, which may be ahead of the output.
async fn committed_rows(rig: &Rig) -> Vec<usize> {
    let store = Store::builder().check_integrity(false).open(rig.project.path(".backstay/store.db")).await.unwrap();
    let mut all = RunFilter::default();
    all.limit = Some(u32::MAX);
    let runs = store.runs(all).await.unwrap().into_iter();
    runs.filter(|run| run.status != StoredStatus::Running).map(|run| run.title.parse().unwrap()).collect()
}
