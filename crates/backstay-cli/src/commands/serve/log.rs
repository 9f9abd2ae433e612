//! The log of `serve`, on standard error: a line of text for each event, or with `--json` a line of JSON.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use backstay::Result;
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::oneshot;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::console::Console;
use crate::console::text::{one_line, printable_json};
use crate::failure::configuration;
use crate::telemetry::traces;

/// The lines that may wait for a slow reader. Past this they are counted and dropped: a stuck pipe stops no job.
const LONGEST_QUEUE: usize = 65_536;
const LONGEST_MESSAGE: usize = 2000;
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Log {
    queue: mpsc::SyncSender<Queued>,
    dropped: Arc<AtomicU64>,
    quiet: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warn,
    Error,
}

#[derive(Serialize)]
struct Line {
    time: Timestamp,
    level: Level,
    event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
    message: String,
}

enum Queued {
    Line(Line),
    Flush(oneshot::Sender<()>),
}

impl Log {
    /// The library's own warnings, such as of a locked store or a lost lease, go to it too.
    pub fn start(console: &Console) -> Result<Self> {
        let (queue, lines) = mpsc::sync_channel(LONGEST_QUEUE);
        let log = Self { queue, dropped: Arc::default(), quiet: console.is_quiet() };
        let (console, dropped) = (console.clone(), Arc::clone(&log.dropped));
        let writer = std::thread::Builder::new().name("log".into()).spawn(move || write(lines, &dropped, &console));
        writer.map_err(|error| configuration(format!("cannot start the log: {error}")))?;
        traces::start(log.clone(), &["backstay"]);
        Ok(log)
    }

    pub fn info(&self, event: &'static str, message: impl AsRef<str>) {
        self.push(Level::Info, event, None, message.as_ref());
    }

    pub fn warn(&self, event: &'static str, message: impl AsRef<str>) {
        self.push(Level::Warn, event, None, message.as_ref());
    }

    pub fn error(&self, event: &'static str, message: impl AsRef<str>) {
        self.push(Level::Error, event, None, message.as_ref());
    }

    /// A line about one run or fire.
    pub fn about(&self, run_id: &str, level: Level, event: &'static str, message: &str) {
        self.push(level, event, Some(run_id), message);
    }

    /// Waits a short while for the lines so far to be written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        drop(self.queue.try_send(Queued::Flush(done)));
        drop(tokio::time::timeout(FLUSH_LIMIT, written).await);
    }

    fn push(&self, level: Level, event: &'static str, run_id: Option<&str>, message: &str) {
        if self.quiet && level == Level::Info {
            return;
        }
        let line = Line { run_id: run_id.map(str::to_owned), ..Line::new(level, event, message) };
        if self.queue.try_send(Queued::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Line {
    fn new(level: Level, event: &'static str, message: &str) -> Self {
        Self { time: Timestamp::now(), level, event, run_id: None, message: one_line(message, LONGEST_MESSAGE) }
    }

    fn print(&self, console: &Console) {
        if console.wants_json() {
            return console.tell(&printable_json(&serde_json::to_string(self).unwrap_or_default()));
        }
        let level = match self.level {
            Level::Info => "INFO ",
            Level::Warn => "WARN ",
            Level::Error => "ERROR",
        };
        let subject = self.run_id.as_ref().map(|id| format!("{id} ")).unwrap_or_default();
        console.tell(&format!("{:.3} {level} {subject}{}", self.time, self.message));
    }
}

fn write(lines: mpsc::Receiver<Queued>, dropped: &AtomicU64, console: &Console) {
    for queued in lines {
        if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
            Line::new(Level::Warn, "lagged", &format!("{count} lines were dropped, as the log was not read"))
                .print(console);
        }
        match queued {
            Queued::Line(line) => line.print(console),
            Queued::Flush(done) => drop(done.send(())),
        }
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // The agents' hooks have logged it.
        if event.metadata().name() == "recovered_run_failed" {
            return;
        }
        let level = if *event.metadata().level() == tracing::Level::ERROR { Level::Error } else { Level::Warn };
        self.push(level, "trouble", None, &traces::describe(event));
    }
}
