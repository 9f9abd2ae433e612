//! Keeps a runtime's timers running while a tool blocks one of its workers.
//!
//! One idle worker at a time waits on tokio's timers and sockets. If it wakes to run a task that blocks, the others
//! sleep on and no timer fires. A task from outside wakes one of them, which then takes that duty over.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;

const TICK: Duration = Duration::from_millis(200);

/// A thread that gives a runtime an empty task at each tick. It ends at the first tick at which no call holds it.
pub(super) struct Ticker {
    runtime: Handle,
    ticked: Notify,
}

impl Ticker {
    pub(super) fn of(runtime: Handle) -> Arc<Self> {
        let mut running = running();
        if let Some(ticker) = running.iter().find(|ticker| ticker.runtime.id() == runtime.id()) {
            return Arc::clone(ticker);
        }
        let ticker = Arc::new(Self { runtime, ticked: Notify::new() });
        let own = Arc::clone(&ticker);
        // With no thread to be had, this call goes unwatched, and the next tries again.
        if std::thread::Builder::new().name("backstay-ticker".to_owned()).spawn(move || own.tick()).is_ok() {
            running.push(Arc::clone(&ticker));
        }
        ticker
    }

    pub(super) async fn next_tick(&self) {
        self.ticked.notified().await;
    }

    fn tick(self: Arc<Self>) {
        loop {
            std::thread::sleep(TICK);
            let mut running = running();
            // The list and this thread hold one each.
            if Arc::strong_count(&self) == 2 {
                return running.retain(|other| !Arc::ptr_eq(other, &self));
            }
            drop(running);
            self.runtime.spawn(async {});
            self.ticked.notify_waiters();
        }
    }
}

fn running() -> MutexGuard<'static, Vec<Arc<Ticker>>> {
    static RUNNING: Mutex<Vec<Arc<Ticker>>> = Mutex::new(Vec::new());
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}
