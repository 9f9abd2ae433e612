use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::secret::Redactor;

/// How long after a child's exit its pipes are still read, if another process holds them open.
pub(crate) const PIPE_GRACE: Duration = Duration::from_secs(1);

/// The end of what a child wrote to standard error.
#[derive(Default)]
pub(crate) struct StderrTail(Mutex<VecDeque<u8>>);

impl StderrTail {
    /// Far more is kept than quoted, so that a secret is redacted whole before the text is cut.
    const KEPT: usize = 64 * 1024;
    const QUOTED: usize = 4 * 1024;

    /// Reads `pipe` to its end, so that the child never blocks on it.
    pub(crate) async fn drain(&self, mut pipe: impl AsyncRead + Unpin) {
        let mut chunk = Vec::with_capacity(8 * 1024);
        while pipe.read_buf(&mut chunk).await.is_ok_and(|read| read > 0) {
            let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            kept.extend(&chunk);
            chunk.clear();
            let excess = kept.len().saturating_sub(Self::KEPT);
            kept.drain(..excess);
        }
    }

    /// The part that an error quotes, redacted.
    pub(crate) fn quote(&self, redactor: &Redactor) -> String {
        let text = self.unredacted();
        let text = redactor.redact(&text);
        let start = text.ceil_char_boundary(text.len().saturating_sub(Self::QUOTED));
        text.get(start..).unwrap_or_default().trim().to_owned()
    }

    pub(super) fn unredacted(&self) -> String {
        String::from_utf8_lossy(self.0.lock().unwrap_or_else(PoisonError::into_inner).make_contiguous()).into_owned()
    }
}
