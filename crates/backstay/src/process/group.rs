use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use process_wrap::tokio::ChildWrapper;

use super::guard::GuardEntry;

/// A child and all that it starts. Dropping it kills them at once, so it belongs in a task that ends it gently: that
/// task is dropped only with the runtime.
pub(crate) struct ProcessGroup {
    child: Box<dyn ChildWrapper>,
    /// A group is killed only once, as the id of a dead group may be given out again.
    is_killed: bool,
    guard_entry: Option<GuardEntry>,
}

impl ProcessGroup {
    /// How long a group has between SIGTERM and SIGKILL.
    const GRACE: Duration = Duration::from_secs(2);

    pub(super) fn new(child: Box<dyn ChildWrapper>) -> Self {
        Self { child, is_killed: false, guard_entry: None }
    }

    /// Has the guard kill the group when this process dies, or when `time_left` has passed.
    pub(super) fn guard(&mut self, time_left: Option<Duration>) -> io::Result<()> {
        self.guard_entry = self.child.id().map(|group| GuardEntry::new(group, time_left)).transpose()?;
        Ok(())
    }

    /// The group's id, if the guard watches it.
    #[cfg(feature = "mcp")]
    pub(crate) fn guarded_id(&self) -> Option<u32> {
        self.guard_entry.as_ref().and(self.child.id())
    }

    /// Waits for the child alone. The rest of its group lives on.
    pub(super) async fn leader_exited(&mut self) -> io::Result<ExitStatus> {
        self.child.inner_mut().wait().await
    }

    /// Waits for the child, then kills what it left behind.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader_exited().await;
        self.kill();
        status
    }

    /// Asks the group to end, kills it after a grace, and reaps the child.
    pub(crate) async fn end(&mut self) {
        if let Some(entry) = &self.guard_entry {
            // With no guard to tell, none can cut the grace short.
            let _ = entry.set_time_left(Some(Self::GRACE));
        }
        #[cfg(unix)]
        let _ = tokio::time::timeout(Self::GRACE, self.terminate()).await;
        self.kill();
        // A process that is stuck in the kernel outlasts even SIGKILL. Tokio then reaps it later.
        let _ = tokio::time::timeout(Self::GRACE, self.wait()).await;
    }

    /// Waits for the whole group, because a wrapper script dies at once and the program behind it needs the grace.
    #[cfg(unix)]
    async fn terminate(&mut self) {
        const SIGTERM: i32 = 15;
        // Processes ignore it by default, so it only asks whether any is left. `signal` does not take the null signal.
        const SIGWINCH: i32 = 28;
        let _ = self.child.signal(SIGTERM);
        let _ = self.leader_exited().await;
        while self.child.signal(SIGWINCH).is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_killed, true) {
            let _ = self.child.start_kill();
            self.guard_entry = None;
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}
