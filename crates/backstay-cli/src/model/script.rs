//! What a model that is only played says, and how that goes wrong: for the `scripted` provider and for `mock`.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backstay::FinishReason;
use backstay::testing::Reply;
use serde_json::Value;

use crate::failure::configuration;

/// One step of a script.
#[derive(Clone, Debug, PartialEq)]
pub struct ScriptedReply {
    pub said: Said,
    pub delay: Duration,
    /// What the requests for this step meet in turn, before one is answered.
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Said {
    Text(String),
    ToolCall { tool: String, arguments: Value },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Status(u16),
    /// One of [`SPOILERS`].
    Named(&'static str),
}

type Spoiler = fn(Reply) -> Reply;

const SPOILERS: [(&str, Spoiler); 8] = [
    ("hang", |_| Reply::hang()),
    ("stall", Reply::stall),
    ("keep-alives", |reply| reply.keep_alives(Duration::from_millis(500))),
    ("cut", Reply::cut),
    ("reset", Reply::reset),
    ("garbled", Reply::garbled),
    ("length", |reply| reply.finish(FinishReason::Length)),
    ("empty", |_| Reply::empty()),
];

impl Fault {
    pub fn spoil(self, reply: Reply) -> Reply {
        match self {
            Self::Status(status) => Reply::status(status),
            Self::Named(name) => {
                SPOILERS.iter().filter(|(own, _)| *own == name).fold(reply, |reply, (_, spoil)| spoil(reply))
            }
        }
    }

    /// All that there are, for a message.
    pub fn choices() -> String {
        format!("a status from 400 to 599, {}", SPOILERS.map(|(name, _)| name).join(", "))
    }
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let folded = word.trim().to_ascii_lowercase().replace('_', "-");
        let status = folded.parse().ok().filter(|status| (400..600).contains(status)).map(Self::Status);
        let named = SPOILERS.iter().find(|(name, _)| *name == folded).map(|&(name, _)| Self::Named(name));
        status.or(named).ok_or_else(|| format!("{word:?} is no fault; the faults are {}", Self::choices()))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => status.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}

/// A script in use. A request's transcript says how far its run has come, so every run plays it from the start.
pub struct Script {
    /// Each with how often it has been asked for.
    steps: Vec<(ScriptedReply, AtomicUsize)>,
}

impl Script {
    pub fn new(steps: Vec<ScriptedReply>) -> Self {
        Self { steps: steps.into_iter().map(|step| (step, AtomicUsize::new(0))).collect() }
    }

    /// The reply that follows `earlier` others, and the fault that is to spoil it this time.
    pub fn play(&self, earlier: usize) -> (Reply, Option<Fault>) {
        let Some((ScriptedReply { said, delay, faults }, asked)) = self.steps.get(earlier) else {
            let missing = configuration(format!("the model's `script` has no reply for step {}", earlier + 1));
            return (Reply::error(missing), None);
        };
        let reply = match said {
            Said::Text(text) => Reply::text(text),
            Said::ToolCall { tool, arguments } => Reply::tool_call(tool, arguments.clone()),
        };
        (reply.after(*delay), faults.get(asked.fetch_add(1, Ordering::Relaxed) % (faults.len() + 1)).copied())
    }
}
