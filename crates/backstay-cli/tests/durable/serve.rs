//! A `serve` process, and what tests ask of its store.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backstay::schedule::RunRecord;
use backstay::testing::{HttpRequest, Loopback, Reply};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::support::{PATIENCE, Project, eventually, shell_tool};

pub const STORE: &str = ".backstay/store.db";

/// A schedule that fires only when it is triggered.
pub const DORMANT: &str = "at = 2999-01-01T00:00:00Z";

pub struct Serve<'a> {
    project: &'a Project,
    pub child: Child,
    log: String,
}

impl<'a> Serve<'a> {
    pub fn spawn(project: &'a Project, flags: &[&str]) -> Self {
        Self::spawn_with(project, flags, &[])
    }

    pub fn spawn_with(project: &'a Project, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let log = format!("serve-{}.log", STARTED.fetch_add(1, Ordering::Relaxed));
        let mut command = project.command(&["serve", "--listen", "127.0.0.1:0"]);
        command.envs(variables.iter().copied());
        let child = command.args(flags).stderr(File::create(project.path(&log)).unwrap()).spawn().unwrap();
        Self { project, child, log }
    }

    pub async fn start(project: &'a Project, flags: &[&str]) -> Self {
        let serve = Self::spawn(project, flags);
        serve.says("listening on").await;
        serve
    }

    pub fn log(&self) -> String {
        self.project.read(&self.log).unwrap()
    }

    pub async fn says(&self, text: &str) {
        eventually(|| self.log().contains(text).then_some(())).await;
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap().try_into().unwrap()).unwrap()
    }

    pub fn send(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Returns once every thread has stopped.
    pub fn freeze(&self) {
        self.send(Signal::STOP);
        assert!(waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
    }

    /// Waits for a clean exit, and gives the log.
    pub async fn end(mut self) -> String {
        let status = tokio::time::timeout(PATIENCE, self.child.wait()).await.expect("it hangs").unwrap();
        assert_eq!(status.code(), Some(0), "{}", self.log());
        self.log()
    }

    pub async fn stop(self) -> String {
        self.send(Signal::TERM);
        self.end().await
    }
}

impl Drop for Serve<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.project.read(&self.log).unwrap_or_default();
            let last: Vec<_> = log.lines().rev().take(30).collect();
            last.iter().rev().for_each(|line| eprintln!("{}: {line}", self.log));
        }
    }
}

/// The JSON of a command that must succeed.
pub async fn ok(project: &Project, arguments: &[&str]) -> Value {
    project.run(&[arguments, &["--json"]].concat()).await.json(0)
}

/// Repeats a command until `is_ready` holds for its JSON.
pub async fn until(project: &Project, arguments: &[&str], is_ready: impl Fn(&Value) -> bool) -> Value {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        let report = ok(project, arguments).await;
        if is_ready(&report) {
            return report;
        }
        assert!(tokio::time::Instant::now() < deadline, "it never happened: {report:#}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Waits until the job's latest record has this status, and gives it.
pub async fn latest_is(project: &Project, job: &str, status: &str) -> Value {
    until(project, &["jobs", "history", job], |it| it["records"][0]["status"] == status).await["records"][0].take()
}

/// Oldest first.
pub async fn history(project: &Project, job: &str) -> Vec<RunRecord> {
    let records = ok(project, &["jobs", "history", job]).await["records"].take();
    let mut records: Vec<RunRecord> = serde_json::from_value(records).unwrap();
    records.sort_by_key(|record| record.scheduled_at);
    records
}

/// No slot from the first record's to the last's is left out, unfinished or in two records. Gives their number.
#[track_caller]
pub fn assert_each_slot_has_one_outcome(records: &[RunRecord], interval: Duration) -> u32 {
    let (first, mut slots) = (records[0].scheduled_at, 0);
    for record in records {
        assert!(record.status.is_finished(), "{record:#?}");
        assert_eq!(record.scheduled_at, first + interval * slots, "{record:#?}");
        slots += record.skipped.map_or(1, |skipped| u32::try_from(skipped.count).unwrap());
        let last = record.skipped.map_or(record.scheduled_at, |skipped| skipped.through);
        assert_eq!(last, first + interval * (slots - 1), "{record:#?}");
    }
    slots
}

pub fn lines(project: &Project, file: &str) -> Vec<String> {
    project.read(file).unwrap_or_default().lines().map(str::to_owned).collect()
}

pub async fn has_lines(project: &Project, file: &str, count: usize) -> Vec<String> {
    eventually(|| Some(lines(project, file)).filter(|lines| lines.len() >= count)).await
}

/// Counted from 1.
pub fn step_of(request: &HttpRequest) -> usize {
    1 + request.body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "assistant").count()
}

/// A model that calls these tools, one in each step, and then answers.
pub async fn calling(tools: &'static [&'static str]) -> Loopback {
    let call = |tool: &&str| Reply::tool_call(*tool, json!({}));
    Loopback::from_fn(move |request| tools.get(step_of(request) - 1).map_or_else(|| Reply::text("Done."), call)).await
}

/// A tool that notes its run in `NAME.log`.
pub fn noting_tool(name: &str) -> String {
    shell_tool(name, &format!(r#"echo "$BACKSTAY_RUN_ID" >> {name}.log"#))
}

/// A tool that notes its process in `NAME.log`, waits for the file `NAME.open`, and gives the id of its parent.
pub fn gated_tool(name: &str) -> String {
    // It also ends with its test, which deletes the manifest.
    let wait = format!("while [ ! -e {name}.open ] && [ -e backstay.toml ]; do sleep 0.05; done");
    shell_tool(name, &format!("echo $$ >> {name}.log; {wait}; echo $PPID"))
}

/// A job of the agent `a`. More of its keys may follow.
pub fn job(name: &str, schedule: &str) -> String {
    format!("\n[jobs.{name}]\nagent = 'a'\nprompt = 'go'\n{schedule}\n")
}

/// The results in the transcript that `runs show` gives.
pub fn results(shown: &Value) -> Vec<&str> {
    let parts = shown["transcript"].as_array().unwrap().iter().flat_map(|it| it["parts"].as_array().unwrap());
    parts.filter_map(|part| part["tool_result"]["content"].as_str()).collect()
}
