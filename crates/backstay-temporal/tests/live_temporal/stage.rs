//! A fleet on the test's server, and a worker in this process.

use std::time::Duration;

use backstay::{CancellationToken, Result};
use backstay_temporal::{Fleet, FleetBuilder, Objects, Worker};

pub use crate::run_suite::kit::{AT_ONCE, Calls, NEVER, answer, call, pending, results, script};
use crate::server::Server;

/// An overloaded machine must not pass for a lost worker.
pub const TAKEOVER: Duration = Duration::from_secs(30);

impl Server {
    pub fn builder(&self, queue: &str) -> FleetBuilder {
        let objects = Objects::folder(self.folder.path().join("objects")).unwrap();
        let fleet = Fleet::builder(objects).address(self.address()).task_queue(queue);
        fleet.takeover_after(TAKEOVER).patience(Duration::from_secs(120))
    }

    pub async fn fleet(&self, queue: &str) -> Fleet {
        self.builder(queue).connect().await.unwrap()
    }
}

/// A worker in this process, until it is dropped.
pub struct Working(CancellationToken, Option<tokio::task::JoinHandle<Result<()>>>);

impl Working {
    pub fn start(worker: Worker) -> Self {
        let token = CancellationToken::new();
        Self(token.clone(), Some(tokio::spawn(worker.run(token))))
    }

    pub async fn stop(mut self) {
        self.0.cancel();
        self.1.take().unwrap().await.unwrap().unwrap();
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
