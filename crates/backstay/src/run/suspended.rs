use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::{Error, ErrorCode, Result};
use crate::model::Message;
use crate::run::decision::{Decision, PendingCall};
use crate::run::log::{Record, RunLog};
use crate::secret::Redactor;

/// A run that waits for a person. Serialise it, [decide](Self::decide) on each pending call, and give it to
/// [`Agent::resume`](crate::Agent::resume), in any process. It holds no key and no private data.
///
/// Whoever can edit the serialised form can approve anything, and each resume of a copy runs the approved calls, with
/// the same idempotency keys. So keep it on the server and resume it once, or use a store, which sees to both.
#[derive(Clone)]
pub struct SuspendedRun {
    pub(crate) run_id: String,
    pub(crate) log: Box<RunLog>,
    /// For a store: each call's id, decision and decider. Never serialised, so that edited text decides nothing there.
    pub(crate) decisions: Vec<(String, Decision, String)>,
    /// A store continues it, so its transcript is not for its caller to continue as well.
    pub(crate) is_kept: bool,
    /// Knows the run's secrets, in the process where it stopped. Never serialised.
    pub(crate) redactor: Redactor,
}

impl SuspendedRun {
    pub(crate) fn new(run_id: &str, log: RunLog) -> Self {
        Self {
            run_id: run_id.to_owned(),
            log: Box::new(log),
            decisions: Vec::new(),
            is_kept: false,
            redactor: Redactor::default(),
        }
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// The calls that still need a decision. The run goes on once there are none.
    pub fn pending(&self) -> Vec<PendingCall> {
        self.log.pending()
    }

    /// When `approval_timeout` fails the run, unless every call has been decided.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.log.machine().suspended_until()
    }

    /// Records that `by` decided on the call with this [`PendingCall::id`]. The first decision stands.
    pub fn decide(&mut self, id: &str, decision: Decision, by: &str) -> Result<()> {
        self.log.push(self.log.redacted_decision(id, decision.clone(), by, Timestamp::now(), &self.redactor)?);
        self.decisions.push((id.to_owned(), decision, by.to_owned()));
        Ok(())
    }

    pub(crate) fn into_error(self) -> Error {
        let tools: Vec<String> = self.pending().iter().map(|pending| format!("`{}`", pending.call.name)).collect();
        let message = format!("the run waits for a person to decide on {}; `Run::outcome` gives it", tools.join(", "));
        let error = self.log.reported(&self.run_id, Error::new(ErrorCode::Waiting, message));
        if self.is_kept { error.with_partial_run(None) } else { error }
    }
}

impl fmt::Debug for SuspendedRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SuspendedRun").field("run_id", &self.run_id).field("pending", &self.pending()).finish()
    }
}

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<History, Records> {
    format: u32,
    run_id: String,
    history: History,
    records: Records,
}

impl Serialize for SuspendedRun {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (history, records) = (self.log.history(), self.log.records());
        Stored { format: FORMAT, run_id: self.run_id.clone(), history, records }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SuspendedRun {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored::<Vec<Message>, Vec<Record>> { format, run_id, history, records } =
            Stored::deserialize(deserializer)?;
        if format != FORMAT {
            return Err(de::Error::custom(format!("a suspended run of format {format}; this version reads {FORMAT}")));
        }
        let log = RunLog::replay(history, records);
        match log.machine().suspended_until() {
            Some(_) => Ok(Self::new(&run_id, log)),
            None => Err(de::Error::custom("these records are not those of a suspended run")),
        }
    }
}
