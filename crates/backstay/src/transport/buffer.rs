use std::sync::{Mutex, PoisonError};

use bytes::Bytes;

/// The buffer of the latest request, for the next. An agent's requests grow with every step, and for each new size the
/// allocator would go to the kernel for fresh pages.
#[derive(Default)]
pub(crate) struct ReusedBuffer(Mutex<Option<Bytes>>);

impl ReusedBuffer {
    /// A smaller one costs nothing to allocate, and a larger one is not worth keeping.
    const KEPT: std::ops::Range<usize> = 16 << 10..2 << 20;

    /// The kept buffer if its request has been sent, or else a new one.
    pub(super) fn take(&self) -> Vec<u8> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        kept.and_then(|bytes| bytes.try_into_mut().ok()).map(Vec::from).unwrap_or_default()
    }

    /// Gives `body` to send, and keeps its buffer.
    pub(super) fn lend(&self, body: Vec<u8>) -> Bytes {
        let is_kept = Self::KEPT.contains(&body.capacity());
        let body = Bytes::from(body);
        if is_kept {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(body.clone());
        }
        body
    }
}
