//! Ends the children's process groups when this process dies with no chance to do so, as by SIGKILL.
//!
//! One small shell, started with the first child, is told of each group on a socket. The system closes that socket
//! however this process ends, and the shell then kills the groups that it still knows.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// A group's place with the guard. Drop it as soon as the group is killed, as its id may then be given out again.
pub(super) struct Ward {
    slot: usize,
}

impl Ward {
    /// Comes before the child starts, so that the guard is there by then.
    pub(super) fn reserve() -> Self {
        let mut wards = wards();
        let slot = wards.free.pop().unwrap_or(wards.groups.len());
        if slot == wards.groups.len() {
            wards.groups.push(None);
        }
        if wards.guard.is_none() {
            wards.replace_guard();
        }
        Self { slot }
    }

    pub(super) fn watch(&self, group: Option<u32>) {
        wards().set(self.slot, group);
    }
}

impl Drop for Ward {
    fn drop(&mut self) {
        let mut wards = wards();
        wards.set(self.slot, None);
        wards.free.push(self.slot);
    }
}

struct Wards {
    /// By slot, because a shell has no cheap set.
    groups: Vec<Option<u32>>,
    free: Vec<usize>,
    guard: Option<Guard>,
}

fn wards() -> MutexGuard<'static, Wards> {
    static WARDS: Mutex<Wards> = Mutex::new(Wards { groups: Vec::new(), free: Vec::new(), guard: None });
    WARDS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Wards {
    fn set(&mut self, slot: usize, group: Option<u32>) {
        if let Some(place) = self.groups.get_mut(slot) {
            *place = group;
        }
        // It has died, or has fallen so far behind that a write would block.
        if self.guard.as_mut().is_some_and(|guard| guard.tell([(slot, group)]).is_err()) {
            self.replace_guard();
        }
    }

    fn replace_guard(&mut self) {
        static WARNED: Once = Once::new();
        let warn = |error: &io::Error| {
            WARNED.call_once(|| tracing::warn!(%error, "cannot run /bin/sh, so children would outlive a SIGKILL"));
        };
        let told = |mut guard: Guard| guard.tell(self.groups.iter().copied().enumerate()).map(|()| guard);
        self.guard = Guard::start().and_then(told).inspect_err(warn).ok();
    }
}

struct Guard {
    shell: Child,
    socket: UnixStream,
}

impl Guard {
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let mut shell = Command::new("/bin/sh");
        // Its command line leaves the product's name out, so that whoever kills by that name spares it.
        shell.args(["-c", include_str!("guard.sh"), "child-guard"]).env_clear().current_dir("/");
        shell.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // Out of our group, it is spared by Ctrl-C and by whatever else kills that group.
        Ok(Self { shell: shell.process_group(0).spawn()?, socket })
    }

    fn tell(&mut self, slots: impl IntoIterator<Item = (usize, Option<u32>)>) -> io::Result<()> {
        let line = |(slot, group)| match group {
            Some(group) => format!("{slot} {group}\n"),
            None => format!("{slot}\n"),
        };
        self.socket.write_all(slots.into_iter().map(line).collect::<String>().as_bytes())
    }
}

/// Only a guard that is replaced is dropped. It must not see its socket close.
impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
