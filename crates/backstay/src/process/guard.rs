//! Kills the children's process groups when this process cannot: after a SIGKILL, or while it is frozen.
//!
//! The guard is one small shell, started with the first child. It is told of each group and its deadline on a socket.
//! It also holds a pipe, which the system closes however this process ends.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use shell::Shell;

pub(super) const SHELL: &str = "/bin/sh";

/// How long after a deadline the guard acts. A process that is not frozen has ended the group gently by then.
const MARGIN: Duration = Duration::from_millis(400);

static IS_DISABLED: AtomicBool = AtomicBool::new(false);

/// Turns the child guard off for every program that this process starts from now on.
///
/// Call it only if something else, such as a container or a systemd unit, ends the children of a process that is killed
/// or frozen. Without either, a program can act after its run was taken over by another process.
pub fn disable_child_guard() {
    IS_DISABLED.store(true, Ordering::Relaxed);
}

pub(super) fn is_enabled() -> bool {
    static HAS_SHELL: LazyLock<bool> = LazyLock::new(|| {
        let has_shell = cfg!(unix) && Path::new(SHELL).exists();
        if cfg!(unix) && !has_shell {
            tracing::warn!("there is no {SHELL}, so children would outlive a SIGKILL");
        }
        has_shell
    });
    !IS_DISABLED.load(Ordering::Relaxed) && *HAS_SHELL
}

/// A group that the guard watches. Drop it as soon as the group is killed, as its id may then be given out again.
pub(crate) struct GuardEntry {
    slot: usize,
    group: u32,
}

impl GuardEntry {
    /// Has the guard kill `group` when this process dies, or when `time_left` has passed.
    pub(crate) fn new(group: u32, time_left: Option<Duration>) -> io::Result<Self> {
        let entry = Self { slot: guard().free_slot(), group };
        entry.set_time_left(time_left)?;
        Ok(entry)
    }

    pub(super) fn set_time_left(&self, time_left: Option<Duration>) -> io::Result<()> {
        let mut guard = guard();
        let deadline = time_left.map(|left| guard.epoch.elapsed().saturating_add(left).saturating_add(MARGIN));
        guard.set(self.slot, Some(Watch { group: self.group, deadline }))
    }
}

impl Drop for GuardEntry {
    fn drop(&mut self) {
        let mut guard = guard();
        // If this fails there is no shell left, and so none that still knows of the group.
        let _ = guard.set(self.slot, None);
        guard.free_slots.push(self.slot);
    }
}

#[derive(Clone, Copy)]
struct Watch {
    group: u32,
    /// Since the guard's epoch.
    deadline: Option<Duration>,
}

struct Guard {
    epoch: Instant,
    /// Groups are numbered by slot, because a shell has no cheap set.
    slots: Vec<Option<Watch>>,
    free_slots: Vec<usize>,
    shell: Option<Shell>,
}

fn guard() -> MutexGuard<'static, Guard> {
    static GUARD: LazyLock<Mutex<Guard>> = LazyLock::new(|| {
        Mutex::new(Guard { epoch: Instant::now(), slots: Vec::new(), free_slots: Vec::new(), shell: None })
    });
    GUARD.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Guard {
    fn free_slot(&mut self) -> usize {
        self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        })
    }

    fn set(&mut self, slot: usize, watch: Option<Watch>) -> io::Result<()> {
        if let Some(place) = self.slots.get_mut(slot) {
            *place = watch;
        }
        let line = self.line(slot, watch);
        if self.shell.as_mut().is_some_and(|shell| shell.send(&line).is_ok()) {
            return Ok(());
        }
        // There is no shell yet, or it has died, or it is so far behind that a write would block. The old one stays
        // until a new one knows of every group.
        let _old = self.shell.take();
        let lines: String = self.slots.iter().enumerate().map(|(slot, watch)| self.line(slot, *watch)).collect();
        let mut shell = Shell::start()?;
        shell.send(&lines)?;
        self.shell = Some(shell);
        Ok(())
    }

    /// The line that `guard.sh` reads for a slot.
    fn line(&self, slot: usize, watch: Option<Watch>) -> String {
        let Some(Watch { group, deadline }) = watch else { return format!("forget {slot}\n") };
        // The limit, of six years, fits a shell with 32-bit numbers.
        let tenths = |time: Duration| i32::try_from(time.as_millis() / 100).ok();
        let now = tenths(self.epoch.elapsed()).unwrap_or_default();
        let deadline = deadline.and_then(tenths).map(|deadline| deadline.to_string()).unwrap_or_default();
        format!("watch {slot} {group} {now} {deadline}\n")
    }
}

#[cfg(unix)]
mod shell {
    use std::io::{self, PipeWriter, Write};
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command};

    /// The process that runs `guard.sh`.
    pub(super) struct Shell {
        process: Child,
        socket: UnixStream,
        _closed_at_our_death: PipeWriter,
    }

    impl Shell {
        pub(super) fn start() -> io::Result<Self> {
            let (socket, input) = UnixStream::pair()?;
            socket.set_nonblocking(true)?;
            let (pipe, _closed_at_our_death) = io::pipe()?;
            let mut shell = Command::new(super::SHELL);
            // Its command line leaves the product's name out, so that whoever kills by that name does not hit it.
            shell.args(["-c", include_str!("guard.sh"), "child-guard"]).current_dir("/");
            shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            shell.stdin(OwnedFd::from(input)).stdout(OwnedFd::from(socket.try_clone()?)).stderr(OwnedFd::from(pipe));
            // In a group of its own, it gets neither Ctrl-C nor any other signal to our group.
            Ok(Self { process: shell.process_group(0).spawn()?, socket, _closed_at_our_death })
        }

        pub(super) fn send(&mut self, lines: &str) -> io::Result<()> {
            self.socket.write_all(lines.as_bytes())
        }
    }

    /// Only a shell that is replaced is dropped. It must die before its pipe closes, or it would kill every group.
    impl Drop for Shell {
        fn drop(&mut self) {
            let _ = self.process.kill();
            let _ = self.process.wait();
        }
    }
}

/// On Windows a job object ends the children, and the guard is never enabled.
#[cfg(not(unix))]
mod shell {
    use std::io;

    pub(super) enum Shell {}

    impl Shell {
        pub(super) fn start() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(super) fn send(&mut self, _: &str) -> io::Result<()> {
            match *self {}
        }
    }
}
