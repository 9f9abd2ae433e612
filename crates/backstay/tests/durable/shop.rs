//! A refund agent whose tools count their calls, and a file that several stores can open.

use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::agent::{AgentBuilder, SuspendedRun};
use backstay::model::Role;
use backstay::policy::Clock;
use backstay::store::{StoreBuilder, StoredStatus};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Outcome, Store, Tool, ToolContext, ToolError, tool};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub struct Shop {
    folder: tempfile::TempDir,
    skew_secs: Arc<AtomicI64>,
    pub model: ScriptedModel,
    /// The idempotency key of each start of `refund`.
    keys: Arc<Mutex<Vec<String>>>,
    /// Each call of `slow_refund` takes one permit before it answers.
    pub gate: Arc<Semaphore>,
}

impl Shop {
    /// Its model calls `refund` once for each user message, and then repeats the result.
    pub fn new() -> Self {
        Self::with(ScriptedModel::from_fn(|request| {
            let last = request.messages().last().unwrap();
            match last.role() {
                Role::Tool => Reply::text(&last.tool_results().next().unwrap().content),
                _ => Reply::tool_call("refund", json!({"id": 7})),
            }
        }))
    }

    pub fn with(model: ScriptedModel) -> Self {
        let (folder, gate) = (tempfile::tempdir().unwrap(), Arc::new(Semaphore::new(0)));
        Self { folder, skew_secs: Arc::default(), model, keys: Arc::default(), gate }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("store.db")
    }

    pub fn lock_files(&self) -> Vec<PathBuf> {
        let files = self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| path.to_string_lossy().contains("-owner-")).collect()
    }

    /// Leaves each owner's file unlocked, as the death of its process does.
    pub fn free_locks(&self) {
        for file in self.lock_files() {
            std::fs::remove_file(&file).unwrap();
            std::fs::File::create(file).unwrap();
        }
    }

    pub fn builder(&self) -> StoreBuilder {
        let skew = self.skew_secs.clone();
        let now = move || jiff::Timestamp::now() + jiff::SignedDuration::from_secs(skew.load(Ordering::SeqCst));
        Store::builder().clock(Clock::from_fn(now)).lease(Duration::from_secs(600))
    }

    pub async fn open(&self) -> Store {
        self.builder().open(self.path()).await.unwrap()
    }

    /// Moves the wall clock, which ends waits for people.
    pub fn advance(&self, secs: i64) {
        self.skew_secs.fetch_add(secs, Ordering::SeqCst);
    }

    pub fn agent(&self, store: &Store, refund: Tool) -> AgentBuilder {
        self.model.client().agent("m").name("support").store(store.clone()).max_retries(0).tool(refund)
    }

    pub fn refund(&self) -> Tool {
        self.refund_after(Arc::new(Semaphore::new(1000)))
    }

    pub fn slow_refund(&self) -> Tool {
        self.refund_after(self.gate.clone())
    }

    fn refund_after(&self, gate: Arc<Semaphore>) -> Tool {
        let keys = self.keys.clone();
        tool("refund").execute_raw(move |arguments: Value, context: ToolContext| {
            keys.lock().unwrap().push(context.idempotency_key());
            let gate = gate.clone();
            async move {
                gate.acquire().await.unwrap().forget();
                Ok::<_, ToolError>(format!("refunded {}", arguments["id"]))
            }
        })
    }

    pub fn refunds(&self) -> Vec<String> {
        self.keys.lock().unwrap().clone()
    }

    pub async fn refunds_started(&self, count: usize) {
        until(async || self.refunds().len() >= count).await;
    }

    /// Leaves run `r` as a process would that died inside `refund`.
    pub async fn die_in(&self, refund: Tool) {
        let store = self.open().await;
        let run = tokio::spawn(self.agent(&store, refund).build().unwrap().start("refund 7").id("r").outcome());
        self.refunds_started(1).await;
        store.shutdown(Duration::ZERO).await.unwrap();
        run.await.unwrap().unwrap_err();
    }
}

pub async fn until(holds: impl AsyncFn() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.unwrap();
}

pub async fn status(store: &Store, id: &str) -> StoredStatus {
    store.run_summary(id).await.unwrap().unwrap().status
}

pub fn suspended(outcome: backstay::Result<Outcome>) -> SuspendedRun {
    match outcome.unwrap() {
        Outcome::Suspended(run) => run,
        Outcome::Finished(run) => panic!("it finished: {}", run.output_text),
    }
}
