//! Child processes that see few variables and never outlive their use.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

#[cfg(unix)]
use super::guard::Ward;
use crate::secret::{Redactor, Secret};

/// What a child inherits. Keys and other secrets in the environment stay behind.
const INHERITED: &[&str] = &[
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "APPDATA",
    "PATHEXT",
    "SYSTEMROOT",
    "TEMP",
    "USERPROFILE",
];

/// How long after the child's exit another process may hold the pipes open.
pub(super) const LINGER: Duration = Duration::from_secs(1);

/// A program to run, with no shell. It inherits only `PATH`, `HOME` and a few like variables, and runs in a process
/// group of its own, which is ended as a whole.
#[derive(Clone)]
#[must_use]
pub struct Command {
    program: OsString,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    folder: Option<PathBuf>,
    secrets: Redactor,
}

impl Command {
    /// Runs `program`. A bare name is looked up in `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            arguments: Vec::new(),
            variables: Vec::new(),
            folder: None,
            secrets: Redactor::default(),
        }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Adds a variable. If it is named like a credential, such as `SHOP_TOKEN`, and its value has 12 bytes or more (6 for
    /// a password), it is taken for a [secret](Self::secret_env).
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let name = name.into();
        let value = value.into();
        self.secrets = self.secrets.with_variable(&name.to_string_lossy(), &value.to_string_lossy());
        self.open_env(name, value)
    }

    /// Adds a variable whose value is redacted, whatever its name and length: from all that the program says, and from
    /// everything of an agent that has it as a tool.
    pub fn secret_env(mut self, name: impl Into<OsString>, value: impl Into<Secret>) -> Self {
        let value = value.into();
        self.secrets = self.secrets.with_value(value.expose());
        self.open_env(name, value.expose())
    }

    /// Sets the folder that it runs in, and that a program such as `./refund` is relative to.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    pub(super) fn open_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub(super) fn secrets(&self) -> &Redactor {
        &self.secrets
    }

    pub(super) fn spawn(&self) -> io::Result<(Group, Pipes)> {
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = tokio::process::Command::new(self.program_path()?);
        command.args(&self.arguments).env_clear().envs(inherited).envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            // The system's error would read as if the program were missing.
            if !folder.is_dir() {
                return Err(io::Error::new(io::ErrorKind::NotFound, format!("there is no folder {folder:?}")));
            }
            command.current_dir(folder);
        }
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);
        #[cfg(unix)]
        let ward = Ward::reserve();
        let mut child = command.spawn()?;
        #[cfg(unix)]
        ward.watch(child.id());
        let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
        let group = Group {
            child,
            is_killed: false,
            #[cfg(unix)]
            ward: Some(ward),
        };
        match pipes {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((group, Pipes { stdin, stdout, stderr })),
            _ => Err(io::Error::other("the child has no pipes")),
        }
    }

    /// The standard library leaves it to the platform which folder a relative program is looked up in.
    fn program_path(&self) -> io::Result<PathBuf> {
        let program = PathBuf::from(&self.program);
        match &self.folder {
            Some(folder) if program.components().count() > 1 => std::path::absolute(folder.join(program)),
            _ => Ok(program),
        }
    }
}

/// The program alone: arguments and variables may hold secrets.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program.fmt(f)
    }
}

pub(super) struct Pipes {
    pub(super) stdin: ChildStdin,
    pub(super) stdout: ChildStdout,
    pub(super) stderr: ChildStderr,
}

/// A child and all that it starts. Dropping it kills them at once, so it belongs in a task that ends it gently: that
/// task is dropped only with the runtime.
pub(super) struct Group {
    child: Box<dyn ChildWrapper>,
    /// Once is all that is safe, as the id of a dead group may be given out again.
    is_killed: bool,
    #[cfg(unix)]
    ward: Option<Ward>,
}

impl Group {
    const GRACE: Duration = Duration::from_secs(2);

    /// Waits for the child alone. The rest of its group lives on.
    pub(super) async fn leader_exited(&mut self) -> io::Result<ExitStatus> {
        self.child.inner_mut().wait().await
    }

    /// Waits for the child, then kills what it left behind.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader_exited().await;
        self.kill();
        status
    }

    /// Asks the group to end, kills it after a grace, and reaps the child.
    pub(super) async fn end(&mut self) {
        #[cfg(unix)]
        let _ = tokio::time::timeout(Self::GRACE, self.terminate()).await;
        self.kill();
        // A process that is stuck in the kernel outlasts even that. Tokio then reaps it later.
        let _ = tokio::time::timeout(Self::GRACE, self.wait()).await;
    }

    /// Waits for the whole group, because a wrapper script dies at once and the program behind it needs the grace.
    #[cfg(unix)]
    async fn terminate(&mut self) {
        const SIGTERM: i32 = 15;
        // Ignored by default, so it only asks whether anyone is left. `signal` does not take the null signal.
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
            #[cfg(unix)]
            drop(self.ward.take());
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The end of what a child wrote to standard error.
#[derive(Default)]
pub(super) struct Tail(Mutex<VecDeque<u8>>);

impl Tail {
    /// Far more is kept than shown, so that a secret is redacted whole before the text is cut.
    const KEPT: usize = 64 * 1024;
    const SHOWN: usize = 4 * 1024;

    /// Reads `pipe` to its end, so that the child never blocks on it.
    pub(super) async fn drain(&self, mut pipe: impl AsyncRead + Unpin) {
        let mut chunk = Vec::with_capacity(8 * 1024);
        while pipe.read_buf(&mut chunk).await.is_ok_and(|read| read > 0) {
            let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            kept.extend(&chunk);
            chunk.clear();
            let excess = kept.len().saturating_sub(Self::KEPT);
            kept.drain(..excess);
        }
    }

    pub(super) fn text(&self, redactor: &Redactor) -> String {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(kept.make_contiguous());
        let text = redactor.redact(&text);
        let start = text.ceil_char_boundary(text.len().saturating_sub(Self::SHOWN));
        text.get(start..).unwrap_or_default().trim().to_owned()
    }
}
