//! Waits for the system to have room for a process. That is safe, as nothing has started.

use std::io;
use std::time::Duration;

use tokio::time::Instant;

/// Whether the system is out of file descriptors, processes or threads.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    error.kind() == io::ErrorKind::WouldBlock || cfg!(unix) && matches!(error.raw_os_error(), Some(ENFILE | EMFILE))
}

/// The pauses between attempts to start.
pub(crate) struct ShortageBackoff {
    began: Instant,
    limit: Duration,
    pause: Duration,
}

impl ShortageBackoff {
    /// Waits for half of `time_left` at most. A program that started at the very end of its time would only be killed,
    /// with an unknown outcome.
    pub(crate) fn within(time_left: Duration) -> Self {
        Self { began: Instant::now(), limit: time_left / 2, pause: Duration::from_millis(10) }
    }

    /// Sleeps until the next attempt. `false` if there is to be none.
    pub(crate) async fn wait(&mut self) -> bool {
        if self.began.elapsed() + self.pause >= self.limit {
            return false;
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(Duration::from_millis(250));
        true
    }
}
