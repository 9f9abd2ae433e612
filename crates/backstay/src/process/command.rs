use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use crate::secret::{Redactor, Secret};

/// A program to run, with no shell. It inherits only `PATH`, `HOME` and a few like variables, and runs in a process
/// group of its own, which is ended as a whole.
#[derive(Clone)]
#[must_use]
pub struct Command {
    pub(super) program: OsString,
    pub(super) arguments: Vec<OsString>,
    pub(super) variables: Vec<(OsString, OsString)>,
    pub(super) folder: Option<PathBuf>,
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
        self.plain_env(name, value)
    }

    /// Adds a variable whose value is redacted, whatever its name and length: from all that the program says, and from
    /// everything of an agent that has it as a tool.
    pub fn secret_env(mut self, name: impl Into<OsString>, value: impl Into<Secret>) -> Self {
        let value = value.into();
        self.secrets = self.secrets.with_value(value.expose());
        self.plain_env(name, value.expose())
    }

    /// Also removes `redactor`'s secrets from all that the program says, such as [an agent's](crate::Agent::redactor).
    pub fn redacting(mut self, redactor: &Redactor) -> Self {
        self.secrets = self.secrets.and(redactor);
        self
    }

    /// Sets the folder that it runs in, and that a program such as `./refund` is relative to.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Adds a variable that is no secret, whatever its name.
    pub(crate) fn plain_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub(crate) fn secrets(&self) -> &Redactor {
        &self.secrets
    }
}

/// The program alone: arguments and variables may hold secrets.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program.fmt(f)
    }
}
