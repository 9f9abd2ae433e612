//! Child processes that see few variables and never outlive their use.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use crate::model::Redactor;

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

/// A program to run, with no shell. It inherits only `PATH`, `HOME` and a few like variables, and runs in a process
/// group of its own, which is ended as a whole.
#[derive(Clone)]
#[must_use]
pub struct Command {
    program: OsString,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    folder: Option<PathBuf>,
}

impl Command {
    /// Runs `program`. A bare name is looked up in `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self { program: program.into(), arguments: Vec::new(), variables: Vec::new(), folder: None }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Adds a variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Sets the folder that it runs in, and that a program such as `./refund` is relative to.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    pub(super) fn spawn(&self) -> io::Result<(Group, Pipes)> {
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = tokio::process::Command::new(self.program_path()?);
        command.args(&self.arguments).env_clear().envs(inherited).envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        let mut child = command.spawn()?;
        let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
        let group = Group(Some(Killed(child)));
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

/// A child and all that it starts. Dropping it asks them to end, and kills them after a grace.
pub(super) struct Group(Option<Killed>);

impl Group {
    const GRACE: Duration = Duration::from_secs(2);

    /// Waits for the child, then kills what it left behind.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let child = self.0.as_mut().ok_or_else(|| io::Error::other("the child was waited for twice"))?;
        let status = child.0.inner_mut().wait().await;
        self.0 = None;
        status
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let (Some(mut child), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) else { return };
        #[cfg(unix)]
        {
            const SIGTERM: i32 = 15;
            let _ = child.0.signal(SIGTERM);
        }
        // If the runtime ends first, it drops the task, which kills the group too.
        runtime.spawn(async move { tokio::time::timeout(Self::GRACE, child.0.inner_mut().wait()).await.is_ok() });
    }
}

/// Kills the group when dropped. Tokio reaps the leader.
struct Killed(Box<dyn ChildWrapper>);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}

/// The end of what a child wrote to standard error.
#[derive(Clone, Default)]
pub(super) struct Tail(Arc<Mutex<VecDeque<u8>>>);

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
