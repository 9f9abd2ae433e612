//! Races over one job.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::Store;
use backstay::schedule::{FireStatus, JobEvent, Overlap, ScheduledJob, Scheduler, Stop};
use backstay::testing::{Reply, ScriptedModel};
use futures_util::future::{join_all, try_join_all};
use futures_util::{FutureExt, StreamExt, stream};

use super::{Processes, ROUNDS};
use crate::run_suite::kit::eventually;

const INTERVAL: Duration = Duration::from_millis(40);
const DAY: Duration = Duration::from_secs(86_400);
const SLOTS: u64 = 40;

async fn until_succeeded(store: &Store, fires: u64) {
    let is_done = || async { Some(store.job("job").await.unwrap().counters).filter(|it| it.succeeded >= fires) };
    let counters = eventually("every fire has succeeded", is_done).await;
    assert_eq!((counters.fired, counters.succeeded, counters.skipped), (fires, fires, 0));
}

async fn stop(jobs: &[ScheduledJob]) {
    join_all(jobs.iter().map(|job| job.stop(Stop::Drain(DAY)))).await;
}

pub async fn four_schedulers_run_each_slot_and_trigger_once(stores: Processes) {
    let fire_ids = Arc::new(Mutex::new(Vec::new()));
    let register = |store: &Store| {
        let fire_ids = Arc::clone(&fire_ids);
        let job = Scheduler::new(store.clone()).every(INTERVAL).name("job").max_runs(SLOTS);
        job.overlap(Overlap::Allow(100)).misfire_grace(DAY).invoke(move |fire| {
            fire_ids.lock().unwrap().push(fire.id);
            async { Ok(()) }
        })
    };
    let jobs = try_join_all(stores.iter().map(register)).await.unwrap();
    try_join_all(stores.iter().cycle().take(ROUNDS).map(|store| store.trigger_job("job"))).await.unwrap();
    let fires = SLOTS + ROUNDS as u64;
    until_succeeded(&stores[0], fires).await;
    stop(&jobs).await;

    let ran = fire_ids.lock().unwrap().clone();
    let recorded = stores[0].job_history("job", usize::MAX).await.unwrap().into_iter().map(|record| record.fire_id);
    assert_eq!(ran.len() as u64, fires);
    assert_eq!(BTreeSet::from_iter(ran), recorded.collect());
}

pub async fn of_four_triggers_the_overlap_policy_admits_one(stores: Processes) {
    for round in 0..ROUNDS {
        let name = round.to_string();
        let job = Scheduler::new(stores[0].clone()).every(DAY).name(&name).invoke(|_| async { Ok(()) }).await.unwrap();
        // With no scheduler, the first fire stays pending.
        stop(&[job]).await;
        let records = try_join_all(stores.iter().map(|store| store.trigger_job(&name))).await.unwrap();
        assert_eq!(records.iter().filter(|record| record.status == FireStatus::Pending).count(), 1);
        let job = stores[1].job(&name).await.unwrap();
        assert_eq!((job.recent.len(), job.recent[0].skipped.unwrap().count, job.counters.skipped), (2, 3, 3));
    }
}

pub async fn pruning_and_a_jobs_own_retention_do_not_clash(stores: Processes) {
    let register = |store: &Store| {
        let agent = ScriptedModel::from_fn(|_| Reply::text("ok")).client().agent("model").name("clerk");
        let job = agent.store(store.clone()).build().unwrap().every(INTERVAL).name("job").max_runs(SLOTS);
        job.overlap(Overlap::Allow(100)).misfire_grace(DAY).history_limit(2).invoke("Go.")
    };
    let jobs = try_join_all(stores[..2].iter().map(register)).await.unwrap();
    let mut events = stream::select_all(jobs.iter().map(ScheduledJob::events));
    let prune = async |store: &Store| {
        loop {
            store.prune_runs(Duration::ZERO).await.unwrap();
            tokio::time::sleep(INTERVAL / 4).await;
        }
    };
    tokio::select! {
        _ = join_all(stores[2..].iter().map(prune)) => {}
        () = until_succeeded(&stores[0], SLOTS) => {}
    }
    stop(&jobs).await;
    while let Some(Some(event)) = events.next().now_or_never() {
        assert!(!matches!(event, JobEvent::StoreFailed { .. }), "{event:?}");
    }
}
