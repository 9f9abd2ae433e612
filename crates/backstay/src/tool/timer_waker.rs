//! Keeps a runtime's timers running while a tool blocks one of its workers.
//!
//! One idle worker at a time waits on tokio's timers and sockets. If it wakes to run a task that blocks, the others
//! sleep on and no timer fires. A task from outside wakes one of them, which then takes that duty over.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;

const INTERVAL: Duration = Duration::from_millis(200);

/// A thread that gives a runtime an empty task at each interval. It ends when no call holds it.
pub(super) struct TimerWaker {
    runtime: Handle,
    woken: Notify,
}

impl TimerWaker {
    pub(super) fn of(runtime: Handle) -> Arc<Self> {
        let mut running = running();
        if let Some(waker) = running.iter().find(|waker| waker.runtime.id() == runtime.id()) {
            return Arc::clone(waker);
        }
        let waker = Arc::new(Self { runtime, woken: Notify::new() });
        let own = Arc::clone(&waker);
        // With no thread to be had, this call goes unwatched, and the next tries again.
        if std::thread::Builder::new().name("backstay-timers".to_owned()).spawn(move || own.run()).is_ok() {
            running.push(Arc::clone(&waker));
        }
        waker
    }

    pub(super) async fn next_wake(&self) {
        self.woken.notified().await;
    }

    fn run(self: Arc<Self>) {
        loop {
            std::thread::sleep(INTERVAL);
            let mut running = running();
            // The list and this thread hold one reference each, so no call is left.
            if Arc::strong_count(&self) == 2 {
                return running.retain(|other| !Arc::ptr_eq(other, &self));
            }
            drop(running);
            self.runtime.spawn(async {});
            self.woken.notify_waiters();
        }
    }
}

fn running() -> MutexGuard<'static, Vec<Arc<TimerWaker>>> {
    static RUNNING: Mutex<Vec<Arc<TimerWaker>>> = Mutex::new(Vec::new());
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}
