//! Drives a durable run in this process, for `run` and `runs resume`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use backstay::agent::{AgentEvent, Outcome, Run, WaitReason};
use backstay::{Agent, CancellationToken, Result, Store};

use super::approval;
use crate::console::Console;
use crate::storage::StoreFlags;

pub struct Driver<'a> {
    pub agent: &'a Agent,
    pub store: &'a Store,
    pub flags: &'a StoreFlags,
    pub console: &'a Console,
    pub token: &'a CancellationToken,
    /// Print the answer as it comes.
    pub streams: bool,
}

/// Where a run has come to rest.
pub struct Driven {
    pub outcome: Outcome,
    /// The answer has been printed. One that was stored, or that another process got, has not.
    pub shown: bool,
}

impl Driver<'_> {
    /// Takes a run to its answer, through any approvals by the person at the terminal.
    pub async fn drive(&self, run: Run) -> Result<Driven> {
        let id = run.run_id().to_owned();
        if self.store.run_summary(&id).await?.is_some_and(|run| run.attended) {
            self.console.note("… another process has this run; waiting until it is done or its lease ends");
        }
        let driven = self.until_at_rest(run).await;
        if driven.as_ref().is_err_and(|error| error.context.run_id.as_ref() == Some(&id)) {
            self.console
                .note(&format!("The run is kept. To try again: {}", self.flags.command(&["runs", "resume", &id])));
        }
        driven
    }

    async fn until_at_rest(&self, mut run: Run) -> Result<Driven> {
        let shown = Arc::new(AtomicBool::new(false));
        loop {
            if self.streams {
                let (print, shown) = (self.console.answer_observer(), Arc::clone(&shown));
                run = run.with_deltas().allow_restarts().on_event(move |event| {
                    print(event);
                    shown.store(matches!(event, AgentEvent::Done { .. }), Ordering::Relaxed);
                });
            }
            match run.outcome().await? {
                // An unknown outcome takes looking into, which is no matter for a yes or no.
                Outcome::Suspended(suspended)
                    if self.console.can_ask()
                        && suspended.pending().iter().all(|it| it.reason == WaitReason::Approval) =>
                {
                    approval::decide(&suspended, self.store, self.console, self.token).await?;
                    run = self.agent.resume(suspended);
                }
                outcome => return Ok(Driven { outcome, shown: shown.load(Ordering::Relaxed) }),
            }
        }
    }
}
