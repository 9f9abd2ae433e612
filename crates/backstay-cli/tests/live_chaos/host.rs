//! One replica: a `serve` process that is started again whenever it is killed.

use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use tokio::time::sleep;

use crate::proxy::{Link, Proxy};
use crate::serve::Serve;
use crate::support::{Project, eventually};
use crate::tally::Tally;

pub const TOKEN_FILE: &str = "token";

pub struct Host<'a> {
    project: &'a Project,
    pub proxy: Proxy,
    clock_offset: i32,
    /// Where its latest process listens, or listened.
    api: Mutex<Option<String>>,
}

impl<'a> Host<'a> {
    pub async fn new(project: &'a Project, database_url: &str, clock_offset: i32) -> Self {
        Self { project, proxy: Proxy::to(database_url).await, clock_offset, api: Mutex::default() }
    }

    pub fn api(&self) -> Option<String> {
        self.api.lock().unwrap().clone()
    }

    /// Kills or freezes it `faults` times.
    pub async fn suffer(&self, faults: u64, mut random: Rng, tally: &Tally) {
        let mut pause = random.fork();
        let mut wait = |range| sleep(Duration::from_millis(pause.u64(range)));
        let mut running = None;
        for _ in 0..faults {
            let is_in_start = running.is_none() && random.u8(..8) == 0;
            let mut serve = match running.take() {
                Some(serve) => serve,
                None if is_in_start => self.spawn(),
                None => self.start().await,
            };
            wait(if is_in_start { 0..300 } else { 200..2000 }).await;
            assert!(is_in_start || serve.child.try_wait().unwrap().is_none(), "serve ended by itself");
            if is_in_start || random.u8(..10) < 7 {
                tally.add("kills", 1);
                serve.child.kill().await.unwrap();
                continue;
            }
            tally.add("freezes", 1);
            // The worst moment is between a commit and its answer, as the host wakes to good news that is out of date.
            self.proxy.set(Link::HoldsAnswers);
            wait(0..150).await;
            serve.send(Signal::STOP);
            self.proxy.set(Link::Up);
            // The longest outlast the lease and the operator's wait, so the host wakes to find its work done by others.
            wait(if random.bool() { 200..3000 } else { 6000..8000 }).await;
            serve.send(Signal::CONT);
            running = Some(serve);
        }
        if let Some(mut serve) = running {
            serve.child.kill().await.unwrap();
        }
    }

    /// Starts a process, and another each time that one gives up because the database is out of reach.
    pub async fn start(&self) -> Serve<'a> {
        loop {
            let mut serve = self.spawn();
            let started = eventually(|| match serve.child.try_wait().unwrap() {
                Some(_) => Some(None),
                None => api_in(&serve.log()).map(Some),
            });
            if let Some(api) = started.await {
                *self.api.lock().unwrap() = Some(api);
                return serve;
            }
            assert!(serve.log().contains("error: Storage"), "serve could not start");
            sleep(Duration::from_millis(200)).await;
        }
    }

    fn spawn(&self) -> Serve<'a> {
        let clock = format!("{:+}", self.clock_offset);
        let library = std::env::var("CHAOS_FAKETIME_LIBRARY").unwrap();
        let variables = [("LD_PRELOAD", &*library), ("FAKETIME", &clock), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")];
        let flags = ["--store", &self.proxy.url, "--token-file", TOKEN_FILE, "--lease", "2s"];
        Serve::spawn_with(self.project, &flags, &variables)
    }
}

/// The address in the log's line "listening on http://127.0.0.1:PORT", once that line is whole.
fn api_in(log: &str) -> Option<String> {
    let (_, rest) = log.split_once("listening on http://127.0.0.1:")?;
    let (port, _) = rest.split_once(|c: char| !c.is_ascii_digit())?;
    Some(format!("http://127.0.0.1:{port}/api"))
}
