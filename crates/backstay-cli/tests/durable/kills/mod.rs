//! Kills `run` and `serve` with SIGKILL at seeded random moments, and then audits what the tools and the model saw.
//!
//! `BACKSTAY_TEST_KILLS` sets the number of kills, and `BACKSTAY_TEST_SEED` the seed. `--nocapture` shows the tally.

mod audit;
mod shop;

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use backstay::store::StoredStatus;
use futures_util::future::join_all;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use crate::serve::{Serve, ok};
use crate::support::PATIENCE;
use audit::Audit;
use shop::{JOBS, Shop, setting};

/// Each has a store of its own, and they wait for leases side by side.
const SHOPS: u64 = 3;
const LEASE: [&str; 2] = ["--lease", "1s"];

/// Where the kills landed, and what the audit went through.
#[derive(Debug, Default)]
struct Tally {
    kills: u64,
    of_serve: u64,
    mid_work: u64,
    in_model_call: u64,
    in_tool: u64,
    unknown_outcomes: u64,
    runs: u64,
    slots: u64,
    model_calls: u64,
    tool_starts: u64,
}

#[tokio::test]
async fn no_kill_repeats_committed_work_or_loses_a_slot() {
    let (kills, seed) = (setting("BACKSTAY_TEST_KILLS", 30), setting("BACKSTAY_TEST_SEED", 1));
    let tally = std::sync::Mutex::new(Tally::default());
    join_all((0..SHOPS).map(|shop| torment((kills + shop) / SHOPS, seed * SHOPS + shop, &tally))).await;
    let tally = tally.into_inner().unwrap();
    println!("seed {seed}: {tally:#?}");
    assert_eq!(tally.kills, kills);
    assert!(tally.mid_work * 3 >= kills && tally.in_model_call > 0 && tally.in_tool > 0, "{tally:#?}");
}

async fn torment(kills: u64, seed: u64, tally: &std::sync::Mutex<Tally>) {
    let (shop, mut random, mut audit) = (Shop::open().await, fastrand::Rng::with_seed(seed), Audit::default());
    let (mut killed, mut order) = (0, 0);
    while killed < kills {
        // Some kills fall in the start, and most at any point of the work that follows.
        let moment = Moment { after_start: random.u8(..8) == 0, delay: Duration::from_millis(random.u64(..250)) };
        let is_serve = random.bool();
        let was_killed = if is_serve {
            let mut serve = Serve::spawn(&shop.project, &LEASE);
            assert!(moment.kill(&mut serve.child, &shop).await, "serve ended by itself");
            true
        } else {
            let id = format!("order-{order}");
            let mut run = shop.project.command(&["run", "a", &id, "--run-id", &id]).args(LEASE).spawn().unwrap();
            let was_killed = moment.kill(&mut run, &shop).await;
            order += u64::from(!was_killed || random.bool());
            was_killed
        };
        killed += u64::from(was_killed);
        let unfinished = audit.note_commits(&shop).await;
        if was_killed {
            let mut tally = tally.lock().unwrap();
            let cut: Vec<_> =
                unfinished.iter().filter(|run| run.has_moved && run.status == StoredStatus::Running).collect();
            tally.kills += 1;
            tally.of_serve += u64::from(is_serve);
            tally.mid_work += u64::from(!cut.is_empty());
            tally.in_tool += u64::from(cut.iter().any(|run| run.is_in_tool));
            tally.in_model_call += u64::from(cut.iter().any(|run| !run.is_in_tool));
        }
        for run in unfinished {
            resolve(&shop, &run.id, &run.pending, tally).await;
        }
    }
    finish(&shop, tally).await;
    audit.note_commits(&shop).await;
    audit.check(&shop, tally).await;
}

struct Moment {
    after_start: bool,
    delay: Duration,
}

impl Moment {
    /// False if the process was done first.
    async fn kill(&self, child: &mut Child, shop: &Shop) -> bool {
        let asked = shop.model.request_count();
        let moment = async {
            if self.after_start {
                return sleep(self.delay / 5).await;
            }
            // All that it has may be waiting for a person.
            drop(timeout(Duration::from_secs(10), shop.model.received(asked + 1)).await);
            sleep(self.delay).await;
        };
        tokio::select! {
            _ = child.wait() => {}
            () = moment => child.start_kill().unwrap(),
        }
        child.wait().await.unwrap().signal() == Some(9)
    }
}

/// Does what a person would about a charge of unknown outcome.
async fn resolve(shop: &Shop, id: &str, calls: &[String], tally: &std::sync::Mutex<Tally>) {
    for call in calls {
        ok(&shop.project, &["runs", "resolve", id, "--call", call, "--result", "settled by hand"]).await;
        tally.lock().unwrap().unknown_outcomes += 1;
    }
}

/// Lets one last `serve` finish all that the others left.
async fn finish(shop: &Shop, tally: &std::sync::Mutex<Tally>) {
    let serve = Serve::start(&shop.project, &[]).await;
    let store = backstay::Store::open(shop.project.path(crate::serve::STORE)).await.unwrap();
    for (job, _) in JOBS {
        while store.job_history(job, 1).await.unwrap().is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
        store.pause_job(job).await.unwrap();
    }
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        let mut left = Vec::new();
        for (job, _) in JOBS {
            let fires = store.job_history(job, usize::MAX).await.unwrap().into_iter();
            left.extend(fires.filter(|fire| !fire.status.is_finished()).map(|fire| fire.fire_id));
        }
        for run in audit::all_runs(&store).await.into_iter().filter(|run| !run.status.is_finished()) {
            let pending = store.run(&run.run_id).await.unwrap().map(|run| run.pending()).unwrap_or_default();
            resolve(shop, &run.run_id, &pending.into_iter().map(|call| call.id).collect::<Vec<_>>(), tally).await;
            left.push(run.run_id);
        }
        if left.is_empty() {
            break;
        }
        assert!(tokio::time::Instant::now() < deadline, "never finished: {left:?}");
        sleep(Duration::from_millis(200)).await;
    }
    serve.stop().await;
}
