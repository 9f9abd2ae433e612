//! A server that is a child process.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::process::ChildStderr;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::LARGEST_MESSAGE;
use super::fault::Fault;
use super::service::Lifetime;
use crate::error::ErrorCode;
use crate::process::{Command, PIPE_GRACE, Pipes, ProcessGroup, StderrTail};
use crate::secret::Redactor;

/// A line over the size limit is dropped as it is read, and fails only its own call. Past this it is taken as endless.
const ENDLESS_LINE: usize = 2 * LARGEST_MESSAGE;

/// How long a server has to exit by itself once its input is closed.
const TO_EXIT: Duration = Duration::from_secs(1);

/// What is known of how a server's process fares.
#[derive(Default)]
pub(super) struct Process {
    stderr: StderrTail,
    /// Completes "MCP server X …".
    fate: OnceLock<String>,
    /// The group is gone and its last words are read.
    buried: CancellationToken,
}

impl Process {
    /// Starts the server, and ends it when `lifetime` stops. The caller's runtime owns it, so that it is killed even if
    /// the program exits without `close`.
    pub(super) async fn start(
        command: &Command,
        lifetime: &Lifetime,
    ) -> Result<(Arc<Self>, impl Transport<RoleClient> + use<>), Fault> {
        let unstartable = |error| Fault::new(ErrorCode::Configuration, format!("cannot be started: {error}"));
        let (group, Pipes { gate, stdout, stderr }) = command.start(None).map_err(unstartable)?;
        let process = Arc::new(Self::default());
        lifetime.tasks.spawn(Arc::clone(&process).supervise(group, stderr, lifetime.stop.clone()));
        let stdout = InspectReader::new(stdout, Arc::clone(&process).line_watch(lifetime.stop.clone()));
        Ok((process, AsyncRwTransport::new(stdout, gate.open("").await).with_max_line_length(LARGEST_MESSAGE)))
    }

    /// Waits a moment for the exit status and the last words of a server whose pipes have closed.
    pub(super) async fn settle(&self) {
        let _ = tokio::time::timeout(2 * PIPE_GRACE, self.buried.cancelled()).await;
    }

    pub(super) fn fate(&self) -> Option<&str> {
        self.fate.get().map(String::as_str)
    }

    pub(super) fn stderr(&self, redactor: &Redactor) -> String {
        self.stderr.quote(redactor)
    }

    async fn supervise(self: Arc<Self>, mut group: ProcessGroup, stderr: ChildStderr, stop: CancellationToken) {
        let _at_last = (stop.clone().drop_guard(), self.buried.clone().drop_guard());
        let mut life = pin!(async {
            let overstayed = async {
                stop.cancelled().await;
                tokio::time::sleep(TO_EXIT).await;
            };
            tokio::select! {
                Ok(status) = group.wait() => drop(self.fate.set(format!("ended with {status}"))),
                () = overstayed => group.end().await,
            }
        });
        let mut drain = pin!(self.stderr.drain(stderr));
        // The client stops at the end of standard output, once it has read the answers that are still in the pipe.
        // A process that left the group may keep that end from coming.
        tokio::select! {
            () = &mut life => drop(tokio::time::timeout(PIPE_GRACE, async { tokio::join!(drain, stop.cancelled()) }).await),
            () = &mut drain => {
                life.await;
                let _ = tokio::time::timeout(PIPE_GRACE, stop.cancelled()).await;
            }
        }
    }

    fn line_watch(self: Arc<Self>, stop: CancellationToken) -> impl FnMut(&[u8]) + Send + Unpin {
        let mut length = 0_usize;
        move |bytes| {
            length = memchr::memrchr(b'\n', bytes).map_or(length.saturating_add(bytes.len()), |end| bytes.len() - end);
            if length > ENDLESS_LINE && !stop.is_cancelled() {
                let _ = self.fate.set(format!("{} and was stopped", Fault::too_large().what));
                stop.cancel();
            }
        }
    }
}
