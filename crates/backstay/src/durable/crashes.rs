//! Keeps a run that kills its process from killing every later process too.
//!
//! Whoever takes a run over from a dead owner counts a crash, and progress sets the count back to zero. A crash does not
//! show which of a process's runs caused it. So the more crashes a run has been through, the fewer such runs go on beside
//! it, and only the guilty one keeps collecting crashes. A job's closure follows the same rule.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::amend;
use crate::error::{Error, ErrorCode, Result};
use crate::store::{RunRow, SUSPECT_PERMITS, Store, Tx};

/// Work is set aside at this many crashes without progress.
pub(crate) const MOST_CRASHES: u32 = 5;

/// From this many crashes on, work is a suspect.
const SUSPECT_FROM: u32 = 2;

impl Store {
    /// Waits until work that has been through this many crashes may go on. It holds the permit until it makes progress.
    ///
    /// Two crashes are common enough in a bad deploy, so they cost no time. After three, sixteen suspects go on at once,
    /// and after four, one goes on alone.
    pub(crate) async fn suspect_permit(&self, crashes: u32) -> Option<OwnedSemaphorePermit> {
        let share = match crashes {
            ..SUSPECT_FROM => return None,
            SUSPECT_FROM => 1,
            3 => SUSPECT_PERMITS / 16,
            _ => SUSPECT_PERMITS,
        };
        let suspects = &self.active().suspects;
        if suspects.available_permits() < share as usize {
            tracing::warn!(
                crashes,
                "work whose process keeps dying waits for its turn, so that the cause can be found"
            );
        }
        Arc::clone(suspects).acquire_many_owned(share).await.ok()
    }
}

/// Takes the run from its dead owner.
pub(super) fn record_crash(tx: &dyn Tx, run: &mut RunRow) -> Result<()> {
    run.owner = None;
    // A sub-agent goes on only inside its outer run, whose count stands for both.
    if run.outer_run.is_none() {
        run.crashes = run.crashes.saturating_add(1);
    }
    tx.save_run(run)
}

pub(super) fn is_suspect(run: &RunRow) -> bool {
    run.crashes >= SUSPECT_FROM
}

/// Fails the run if it has crashed too often, and gives the error.
pub(super) fn set_aside_if_due(tx: &dyn Tx, run: &RunRow) -> Result<Option<Error>> {
    if run.crashes < MOST_CRASHES || run.status.is_finished() {
        return Ok(None);
    }
    let message = format!(
        "the run was set aside: its process died {MOST_CRASHES} times in a row while it made no progress, so the run or \
         one of its tools may be what kills the process; mend that, and resume the run"
    );
    let error = Error::new(ErrorCode::ToolExecutionFailed, message);
    amend::fail(tx, run, &error)?;
    Ok(Some(error))
}

/// A sub-agent's progress is progress of the outer run with this id too.
pub(super) fn record_progress(tx: &dyn Tx, outer_id: &str) -> Result<()> {
    let Some(mut outer) = tx.lock_run(outer_id)? else { return Ok(()) };
    outer.crashes = 0;
    tx.save_run(&outer)
}
