//! Runs the rows that have no line yet.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use backstay::batch::Batch;
use backstay::{CancellationToken, Error, ErrorCode, Result, Store};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::MissedTickBehavior;

use super::output::{Line, Output, Status};
use super::plan::{Plan, Task};
use super::progress::{Progress, REDRAW, Tally};
use super::report::Failures;
use crate::console::Console;
use crate::console::text::one_line;

/// How long the rows in flight get after Ctrl-C. The rest of the process's grace is for closing the output.
const DRAIN: Duration = Duration::from_secs(7);

/// The failures that are shown as they come.
const MOST_SHOWN: u64 = 5;

pub struct Work<'a> {
    pub plan: Arc<Plan>,
    pub output: Output,
    pub tally: Tally,
    pub failures: Failures,
    pub console: &'a Console,
}

impl Work<'_> {
    /// An error is what stopped the batch short.
    pub async fn run(&mut self, batch: Batch, store: &Store, stop: &CancellationToken) -> Result<()> {
        if self.plan.malformed > 0 {
            for task in self.plan.tasks().map_err(unreadable)? {
                if let Task { row, prompt: Err(fault), input } = task.map_err(unreadable)? {
                    let error = Error::new(ErrorCode::InvalidRequest, fault);
                    self.write(&Line::new(row, input, None, Err(error.clone())), Some(error))?;
                }
            }
        }
        let plan = Arc::clone(&self.plan);
        let written = self.output.written();
        // The batch's stream of inputs has no room for an error, or for a row's number and cells. They go beside it.
        let fault = Arc::new(OnceLock::new());
        let noted = Arc::clone(&fault);
        let (starting, started) = mpsc::channel();
        let mut in_flight = HashMap::new();
        let inputs = (plan.tasks().map_err(unreadable)?)
            .map_while(move |task| task.map_err(|error| drop(noted.set(unreadable(error)))).ok())
            .zip(written)
            .filter(|(_, is_written)| !is_written)
            .filter_map(move |(task, _)| {
                let (key, prompt) = (plan.key(task.row)?, task.prompt.ok()?);
                starting.send((key.clone(), (task.row, task.input))).ok()?;
                Some((key, prompt))
            });
        let mut rows = batch.run(stream::iter(inputs)).await?;

        let console = self.console;
        let drain = async {
            stop.cancelled().await;
            console.warn(&format!("stopping; the rows in flight get {} s to finish", DRAIN.as_secs()));
            store.shutdown(DRAIN).await
        };
        let mut drain = pin!(drain.fuse());
        let mut progress = Progress::new();
        let mut redraw = tokio::time::interval(REDRAW);
        redraw.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let row = tokio::select! {
                biased;
                released = &mut drain => { released?; continue }
                _ = redraw.tick() => { progress.show(&self.tally, console); continue }
                row = rows.next() => row,
            };
            self.failures.cut_short = rows.cut_short();
            let Some(row) = row.transpose()? else { return fault.get().cloned().map_or(Ok(()), Err) };
            in_flight.extend(started.try_iter());
            let (number, input) = in_flight.remove(&row.key).unwrap_or_default();
            progress.worked += u64::from(!row.replayed);
            let error = row.result.as_ref().err().cloned();
            let mut line = Line::new(number, input, Some(row.run_id), row.result);
            line.unknown_outcomes = row.unknown_outcomes;
            if let Err(unwritten) = self.write(&line, error) {
                // What is in flight is paid for, so it is committed for the next run to write.
                return store.shutdown(DRAIN).await.and(Err(unwritten));
            }
        }
    }

    fn write(&mut self, line: &Line, error: Option<Error>) -> Result<()> {
        self.output.add(line).map_err(unwritable)?;
        self.tally.add(line);
        let Some(error) = error.filter(|_| line.status == Status::Failed) else { return Ok(()) };
        if self.tally.failed <= MOST_SHOWN {
            self.console.warn(&format!("✗ row {}: {}", line.row, one_line(&error.to_string(), 200)));
        }
        self.failures.add(line, error);
        Ok(())
    }
}

pub fn unwritable(error: io::Error) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot write the output: {error}"))
}

fn unreadable(error: io::Error) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot read the rows back from their temporary file: {error}"))
}
