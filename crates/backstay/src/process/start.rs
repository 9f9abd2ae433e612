//! Starts a program so that it never runs before the guard knows of it.
//!
//! The child begins as a shell, the *gate*, which reads one line from standard input and then becomes the program. That
//! line is written only when the guard has been told. If this process dies first, the gate reads nothing and exits.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use process_wrap::tokio::CommandWrap;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::command::Command;
use super::group::ProcessGroup;
use super::guard;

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

pub(crate) struct Pipes {
    pub(crate) gate: StartGate,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

/// The standard input of a child whose program may be yet to run.
pub(crate) struct StartGate {
    stdin: ChildStdin,
    is_closed: bool,
}

impl StartGate {
    /// Lets the program run, with `input` as the start of its standard input.
    pub(crate) async fn open(mut self, input: &str) -> ChildStdin {
        // In one write, so that this process cannot die between the two and leave a program that acts on no input.
        let bytes = [if self.is_closed { "\n" } else { "" }, input].concat();
        // A program may exit without reading its input, so a broken pipe is no failure.
        let _ = self.stdin.write_all(bytes.as_bytes()).await;
        self.stdin
    }
}

impl Command {
    /// Starts the child in a process group of its own. The guard kills the group once `time_left` has passed.
    pub(crate) fn start(&self, time_left: Option<Duration>) -> io::Result<(ProcessGroup, Pipes)> {
        // The system's error would read as if the program were missing.
        if let Some(folder) = self.folder.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(io::Error::new(io::ErrorKind::NotFound, format!("there is no folder {folder:?}")));
        }
        let is_guarded = guard::is_enabled();
        let gate = is_guarded.then(|| self.gate_shell()).flatten();
        let mut command = match gate {
            Some(shell) => self.behind_gate(shell)?,
            None => tokio::process::Command::new(self.path()?),
        };
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.args(&self.arguments).env_clear().envs(inherited).envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);

        let mut child = command.spawn()?;
        let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
        let mut group = ProcessGroup::new(child);
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("the child has no pipes"));
        };
        if is_guarded {
            group.guard(time_left)?;
        }
        Ok((group, Pipes { gate: StartGate { stdin, is_closed: gate.is_some() }, stdout, stderr }))
    }

    /// The shell for the gate, with its options. `None` if no shell would pass every variable on.
    fn gate_shell(&self) -> Option<(&'static str, &'static str)> {
        // Some shells drop a variable with a name such as `app.mode`. Bash keeps it, and with `-p` reads no start-up file.
        match self.variables.iter().all(|(name, _)| is_shell_name(name)) {
            true => Some((guard::SHELL, "-c")),
            false => Some(("/bin/bash", "-pc")).filter(|(bash, _)| Path::new(bash).exists()),
        }
    }

    /// The gate, with the program as its first argument. The shell passes arguments on and never reads them as code.
    fn behind_gate(&self, (shell, options): (&str, &str)) -> io::Result<tokio::process::Command> {
        // The gate could report a missing program only as an exit status.
        self.check_program()?;
        // A shell exports `PWD` by itself.
        let unset = if self.variable("PWD").is_none() { "unset PWD; " } else { "" };
        let mut gate = tokio::process::Command::new(shell);
        gate.args([options, &format!(r#"{unset}read -r gate_line && exec "$@""#), "gate"]).arg(self.path()?);
        Ok(gate)
    }

    /// Fails if the program is missing or not executable, as a start would. Outside Unix, only a start can tell.
    pub fn check_program(&self) -> io::Result<()> {
        if cfg!(not(unix)) {
            return Ok(());
        }
        let program = Path::new(&self.program);
        let search_path = self.variable("PATH").map(OsStr::to_owned).or_else(|| std::env::var_os("PATH"));
        let folders: Vec<PathBuf> = match search_path {
            _ if program.components().count() > 1 => vec![PathBuf::new()],
            Some(search_path) => std::env::split_paths(&search_path).collect(),
            // The shell has a default.
            None => return Ok(()),
        };
        let base = self.folder.as_deref().unwrap_or(Path::new(""));
        match folders.iter().any(|folder| is_executable(&base.join(folder).join(program))) {
            true => Ok(()),
            false => Err(io::Error::new(io::ErrorKind::NotFound, "the program is missing or not executable")),
        }
    }

    /// The standard library leaves it to the platform which folder a relative program is looked up in.
    fn path(&self) -> io::Result<PathBuf> {
        let program = PathBuf::from(&self.program);
        match &self.folder {
            Some(folder) if program.components().count() > 1 => std::path::absolute(folder.join(program)),
            _ => Ok(program),
        }
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.as_os_str())
    }
}

fn is_shell_name(name: &OsStr) -> bool {
    let bytes = name.as_encoded_bytes();
    bytes.first().is_some_and(|first| !first.is_ascii_digit())
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file) & 0o111 == 0 {
            return false;
        }
        file.is_file()
    })
}
