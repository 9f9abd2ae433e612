//! What a run costs in round trips, and what becomes of it when one has no answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use backstay::model::Role;
use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, ErrorCode, Store, tool};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::proxy::{Link, Proxy, address_in};
use crate::servers::{fresh_database, server};

/// An agent on a store behind a proxy. Its prompt is the number of payments to make, one in each step.
struct Payer {
    proxy: Proxy,
    store: Store,
    agent: Agent,
    payments: Arc<AtomicUsize>,
}

impl Payer {
    async fn on(server_name: &str) -> Self {
        let proxy = Proxy::to(&fresh_database(&server(server_name), "network").await).await;
        let store = Store::open(&proxy.url).await.unwrap();
        let model = ScriptedModel::from_fn(|request| {
            let made = request.messages().iter().filter(|message| message.role() == Role::Tool).count();
            let wanted: usize = request.messages()[0].text().parse().unwrap();
            if made < wanted { Reply::tool_call("pay", json!({"number": made})) } else { Reply::text("done") }
        });
        let payments = Arc::<AtomicUsize>::default();
        let counter = Arc::clone(&payments);
        let pay =
            tool("pay").execute_raw(move |_: Value| std::future::ready(Ok::<_, String>(counter.fetch_add(1, SeqCst))));
        let agent = model.client().agent("m").name("payer").store(store.clone()).tool(pay).max_steps(500);
        Self { proxy, store, agent: agent.build().unwrap(), payments }
    }

    /// The round trips of this many runs at once.
    async fn round_trips(&self, runs: usize, payments: usize) -> usize {
        let before = self.proxy.round_trips();
        let finished = join_all((0..runs).map(|_| self.agent.run(payments.to_string()))).await;
        finished.into_iter().for_each(|run| drop(run.unwrap()));
        self.proxy.round_trips() - before
    }
}

/// One for the reply with the start of its tool, and one for the tool's result.
const COMMITS_FOR_EACH_PAYMENT: usize = 2;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_takes_one_round_trip_and_runs_share_it() {
    for server in ["NEWEST", "PGBOUNCER"] {
        let payer = Payer::on(server).await;
        // This opens the connections.
        payer.round_trips(20, 1).await;
        // Each bound leaves room for the runs' claims, and for the polls and heartbeats of the meantime.
        let commits = 200 * COMMITS_FOR_EACH_PAYMENT;
        let alone = payer.round_trips(1, 200).await;
        let together = payer.round_trips(20, 200).await;
        println!("{server}: {commits} commits of one run took {alone} round trips, and those of 20 runs {together}");
        assert!(alone < commits * 3 / 2, "{server}: {alone}");
        assert!(together < 20 * commits / 3, "{server}: {together}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn whichever_answer_is_lost_each_payment_is_made_and_recorded_once() {
    for server in ["NEWEST", "PGBOUNCER"] {
        let payer = Payer::on(server).await;
        let whole = payer.agent.start("2").id("whole").await.unwrap();
        let timeline_length = async |id: &str| payer.store.run(id).await.unwrap().unwrap().timeline().len();
        for passed in 0..payer.round_trips(1, 2).await {
            let id = format!("run-{passed}");
            payer.payments.store(0, SeqCst);
            payer.proxy.lose_the_answer_after(passed);
            let (run, is_first_try) = match payer.agent.start("2").id(&id).await {
                Ok(run) => (run, true),
                // Only a run that has yet to begin is refused, and its caller can send it again.
                Err(error) => {
                    assert!(error.code == ErrorCode::Storage && error.retryable, "{server}, {id}: {error:?}");
                    assert_eq!(payer.payments.load(SeqCst), 0, "{server}, {id}: {error:?}");
                    (payer.agent.start("2").id(&id).await.unwrap(), false)
                }
            };
            payer.proxy.lose_the_answer_after(usize::MAX / 2);
            assert_eq!(
                (payer.payments.load(SeqCst), run.transcript.len()),
                (2, whole.transcript.len()),
                "{server}, {id}"
            );
            assert!(!is_first_try || timeline_length(&id).await == timeline_length("whole").await, "{server}, {id}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_host_that_stops_reading_a_large_result_loses_its_locks() {
    for server_name in ["NEWEST", "PGBOUNCER"] {
        let url = fresh_database(&server(server_name), "stall").await;
        let store = Store::open(&url).await.unwrap();
        let model = ScriptedModel::new([Reply::tool_call("pay", json!({}))]);
        let pay = tool("pay").requires_approval().execute(|(): ()| async {});
        let agent = model.client().agent("m").name("payer").store(store.clone()).tool(pay).build().unwrap();
        // More than the sockets on the way can hold.
        agent.start("x".repeat(24 << 20)).id("r").outcome().await.unwrap();

        let proxy = Proxy::to(&url).await;
        let stalled = Store::open(&proxy.url).await.unwrap();
        // A cancellation locks the run, and then reads its journal.
        tokio::select! {
            biased;
            () = proxy.stall_in_a_long_answer() => {}
            cancelled = stalled.cancel("r") => panic!("it did not stall: {cancelled:?}"),
        }
        let cancel = async { while store.cancel("r").await.is_err() {} };
        tokio::time::timeout(Duration::from_secs(120), cancel).await.expect("the run stays locked");
        assert_eq!(store.run_summary("r").await.unwrap().unwrap().status, StoredStatus::Cancelled);
        proxy.set(Link::Cut);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_silent_host_is_passed_over_for_the_next_in_the_url() {
    let url = fresh_database(&server("NEWEST"), "hosts").await;
    let silent = Proxy::to(&url).await;
    silent.set(Link::Stalled);
    let both = url.replace('@', &format!("@{},", address_in(&silent.url)));
    let store = Store::open(both).await.unwrap();
    assert!(store.run_summary("r").await.unwrap().is_none());
}
