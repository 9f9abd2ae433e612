//! A server that is a child process.

use std::io;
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
use crate::process::{Command, GuardEntry, PIPE_GRACE, Pipes, ProcessGroup, StderrTail};
use crate::secret::Redactor;

/// A line over the size limit is dropped as it is read, and fails only its own call. Past this it is taken as endless.
const ENDLESS_LINE: usize = 2 * LARGEST_MESSAGE;

/// How long a server has to exit by itself once its input is closed.
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// The state of a server's process.
#[derive(Default)]
pub(super) struct ServerProcess {
    /// The id of its process group, if the child guard is on.
    guarded_group: Option<u32>,
    stderr: StderrTail,
    /// Completes "MCP server X …".
    exit_reason: OnceLock<String>,
    /// Fires when the group is gone and its standard error has been read.
    gone: CancellationToken,
}

impl ServerProcess {
    /// Starts the server, and ends it when `lifetime` stops. The caller's runtime owns it, so that it is killed even if
    /// the program exits without `close`.
    pub(super) async fn start(
        command: &Command,
        lifetime: &Lifetime,
    ) -> Result<(Arc<Self>, impl Transport<RoleClient> + use<>), Fault> {
        let (group, Pipes { gate, stdout, stderr }) = command.start(None).map_err(Fault::unstartable)?;
        let process = Arc::new(Self { guarded_group: group.guarded_id(), ..Self::default() });
        lifetime.tasks.spawn(Arc::clone(&process).supervise(group, stderr, lifetime.stop.clone()));
        let stdout = InspectReader::new(stdout, Arc::clone(&process).stop_at_endless_line(lifetime.stop.clone()));
        Ok((process, AsyncRwTransport::new(stdout, gate.open("").await).with_max_line_length(LARGEST_MESSAGE)))
    }

    /// Waits a moment for the exit status and the standard error of a server whose pipes have closed.
    pub(super) async fn wait_for_exit(&self) {
        let _ = tokio::time::timeout(2 * PIPE_GRACE, self.gone.cancelled()).await;
    }

    /// Has the guard kill the server if the entry is still held after `time_left`. A call drops it at its deadline, so
    /// that happens only while this process is frozen and cannot tell the server to stop.
    pub(super) fn guard_call(&self, time_left: Duration) -> io::Result<Option<GuardEntry>> {
        self.guarded_group.map(|group| GuardEntry::new(group, Some(time_left))).transpose()
    }

    pub(super) fn exit_reason(&self) -> Option<&str> {
        self.exit_reason.get().map(String::as_str)
    }

    pub(super) fn stderr(&self, redactor: &Redactor) -> String {
        self.stderr.quote(redactor)
    }

    async fn supervise(self: Arc<Self>, mut group: ProcessGroup, stderr: ChildStderr, stop: CancellationToken) {
        let _cancel_at_the_end = (stop.clone().drop_guard(), self.gone.clone().drop_guard());
        let mut life = pin!(async {
            let out_of_grace = async {
                stop.cancelled().await;
                tokio::time::sleep(EXIT_GRACE).await;
            };
            tokio::select! {
                Ok(status) = group.wait() => drop(self.exit_reason.set(format!("ended with {status}"))),
                () = out_of_grace => group.end().await,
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

    fn stop_at_endless_line(self: Arc<Self>, stop: CancellationToken) -> impl FnMut(&[u8]) + Send + Unpin {
        let mut length = 0_usize;
        move |bytes| {
            length = memchr::memrchr(b'\n', bytes).map_or(length.saturating_add(bytes.len()), |end| bytes.len() - end);
            if length > ENDLESS_LINE && !stop.is_cancelled() {
                let _ = self.exit_reason.set(format!("{} and was stopped", Fault::too_large().what));
                stop.cancel();
            }
        }
    }
}
