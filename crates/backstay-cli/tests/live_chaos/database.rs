//! The PostgreSQL server that the script started, and the faults between it and the hosts.

use std::time::Duration;

use fastrand::Rng;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::host::Host;
use crate::proxy::Link;
use crate::tally::Tally;

pub struct Database {
    pub url: String,
    /// A shell command that stops the server with no clean-up, and starts it again.
    crash_command: String,
    /// The latest crash. It runs in a task, so that the end of the faults cannot leave the server down.
    crash: Mutex<Option<JoinHandle<()>>>,
}

impl Database {
    pub fn from_env() -> Self {
        let [url, crash_command] =
            ["CHAOS_POSTGRES_URL", "CHAOS_POSTGRES_CRASH"].map(|name| std::env::var(name).unwrap());
        Self { url, crash_command, crash: Mutex::default() }
    }

    /// Causes each kind of fault in turn, for ever.
    pub async fn suffer(&self, hosts: &[Host<'_>], mut random: Rng, tally: &Tally) {
        let mut pause = random.fork();
        let mut wait = |range| sleep(Duration::from_millis(pause.u64(range)));
        let set = |hosts: &[Host<'_>], link| hosts.iter().for_each(|host| host.proxy.set(link));
        loop {
            for fault in ["lost answers", "server crashes", "cuts", "partitions"] {
                wait(1000..3000).await;
                tally.add(fault, 1);
                match fault {
                    "lost answers" => {
                        set(hosts, Link::HoldsAnswers);
                        wait(100..400).await;
                        set(hosts, Link::Cut);
                    }
                    "server crashes" => self.begin_crash().await,
                    "cuts" => set(hosts, Link::Cut),
                    // For longer than a lease, and then what was held arrives late.
                    _ => {
                        hosts[random.usize(..hosts.len())].proxy.set(Link::Stalled);
                        wait(2500..4000).await;
                    }
                }
                wait(50..200).await;
                self.recover(hosts).await;
            }
        }
    }

    /// Ends every fault.
    pub async fn recover(&self, hosts: &[Host<'_>]) {
        hosts.iter().for_each(|host| host.proxy.set(Link::Up));
        let mut crash = self.crash.lock().await;
        if let Some(restart) = crash.as_mut() {
            restart.await.unwrap();
        }
        *crash = None;
    }

    async fn begin_crash(&self) {
        let status = Command::new("sh").args(["-c", &self.crash_command]).status();
        *self.crash.lock().await = Some(tokio::spawn(async { assert!(status.await.unwrap().success()) }));
    }
}
