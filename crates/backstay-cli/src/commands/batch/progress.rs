//! How far a batch has come, how fast it goes and what it has cost.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use backstay::Usage;
use serde::Serialize;

use super::output::{Line, Status};
use crate::console::Console;

pub const REDRAW: Duration = Duration::from_millis(250);

/// How often a log or pipe gets a line.
const LOG_EVERY: Duration = Duration::from_secs(15);

/// The rate is that of the last minute.
const SAMPLES: usize = 240;

const BAR: usize = 10;

/// The rows that have a line in the output, those of earlier runs included.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    pub rows: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub waiting: u64,
    pub remaining: u64,
    /// The rows in which the model was told of a call whose outcome is unknown.
    pub with_unknown_outcomes: u64,
    pub usage: Usage,
}

impl Tally {
    pub fn new(rows: usize) -> Self {
        Self { rows: rows as u64, remaining: rows as u64, ..Self::default() }
    }

    pub fn add(&mut self, line: &Line) {
        *match line.status {
            Status::Succeeded => &mut self.succeeded,
            Status::Failed => &mut self.failed,
            Status::Waiting => &mut self.waiting,
        } += 1;
        self.with_unknown_outcomes += u64::from(!line.unknown_outcomes.is_empty());
        self.remaining = self.remaining.saturating_sub(1);
        self.usage += line.usage.unwrap_or_default();
    }
}

pub struct Progress {
    /// The rows that were worked on, as against read from the store.
    pub worked: u64,
    samples: VecDeque<(Instant, u64)>,
    /// `None` in a terminal.
    logged: Option<Instant>,
}

impl Progress {
    pub fn new() -> Self {
        Self { worked: 0, samples: VecDeque::new(), logged: (!io::stderr().is_terminal()).then(Instant::now) }
    }

    pub fn show(&mut self, tally: &Tally, console: &Console) {
        let now = Instant::now();
        self.samples.push_back((now, self.worked));
        self.samples.drain(..self.samples.len().saturating_sub(SAMPLES));
        let (since, before) = self.samples.front().copied().unwrap_or((now, self.worked));
        let rate = (self.worked - before) as f64 / (now - since).as_secs_f64();
        match &mut self.logged {
            None => console.status(&describe(tally, rate)),
            Some(logged) if now - *logged >= LOG_EVERY => {
                *logged = now;
                console.note(&describe(tally, rate));
            }
            Some(_) => {}
        }
    }
}

/// `rate` is in rows a second.
fn describe(tally: &Tally, rate: f64) -> String {
    let done = tally.rows - tally.remaining;
    let filled = (done * BAR as u64).checked_div(tally.rows).map_or(BAR, |filled| filled as usize);
    let mut parts = vec![format!("{}{} {done}/{}", "█".repeat(filled), "░".repeat(BAR - filled), tally.rows)];
    parts.extend((tally.failed > 0).then(|| format!("✗{}", tally.failed)));
    parts.extend(match rate {
        1.0.. => Some(format!("{rate:.0}/s")),
        _ => (rate > 0.0).then(|| format!("{:.0}/min", rate * 60.0)),
    });
    let tokens = || tally.usage.total_tokens().map(|tokens| format!("{:.0}k tokens", tokens as f64 / 1e3));
    parts.extend(tally.usage.cost_usd.map(|usd| format!("${usd:.2}")).or_else(tokens));
    parts.extend((rate > 0.0).then(|| match (tally.remaining as f64 / rate).ceil() as u64 {
        left @ 3600.. => format!("{}h{:02}m left", left / 3600, left / 60 % 60),
        left => format!("{}m{:02}s left", left / 60, left % 60),
    }));
    parts.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_has_rate_cost_and_time_left() {
        let mut tally = Tally { succeeded: 397, failed: 3, remaining: 600, ..Tally::new(1000) };
        assert_eq!(describe(&tally, f64::NAN), "████░░░░░░ 400/1000 ✗3");
        tally.usage = Usage::new(9000, 3000);
        assert_eq!(describe(&tally, 0.125), "████░░░░░░ 400/1000 ✗3 8/min 12k tokens 1h20m left");
        tally.usage.cost_usd = Some(1.5);
        assert_eq!(describe(&tally, 8.0), "████░░░░░░ 400/1000 ✗3 8/s $1.50 1m15s left");
    }
}
