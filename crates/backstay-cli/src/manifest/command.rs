//! A program that the manifest runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use backstay::Result;
use backstay::tool::Command;
use serde_json::Value;

use super::{Scope, Table};
use crate::variables::Variables;

#[derive(Clone, Debug)]
pub struct CommandSpec {
    program: String,
    arguments: Vec<String>,
    env: BTreeMap<String, String>,
    /// Each of the program's secret variables, and the variable of ours that fills it.
    env_from: BTreeMap<String, String>,
    folder: PathBuf,
}

impl CommandSpec {
    /// Reads the command under `key`, with the table's `env` and `env_from`.
    pub(super) fn read(table: &mut Table<'_>, key: &'static str, scope: &Scope) -> Option<Self> {
        let env = table.or_default("env");
        let env_from = table.or_default("env_from");
        table.parse(key, |words: Value| {
            let words: Vec<String> = serde_json::from_value(words).unwrap_or_default();
            match words.split_first() {
                Some((program, arguments)) if !program.is_empty() => Ok(Self {
                    program: program.clone(),
                    arguments: arguments.into(),
                    env,
                    env_from,
                    folder: scope.folder.clone(),
                }),
                _ => Err(r#"expected the program and its arguments, like ["./tool", "--flag"]; no shell runs it"#),
            }
        })
    }

    pub fn build(&self, variables: &Variables) -> Result<Command> {
        let mut command = Command::new(&self.program).args(&self.arguments).current_dir(&self.folder);
        for (name, value) in &self.env {
            command = command.env(name, value);
        }
        for (name, source) in &self.env_from {
            command =
                command.secret_env(name, variables.require(source, format_args!("env_from of {}", self.program))?);
        }
        Ok(command)
    }

    /// Those of our variables whose values the program is given.
    pub(super) fn variables(&self) -> impl Iterator<Item = &String> {
        self.env_from.values()
    }

    /// Why the program could not be started, if that can be told without trying.
    pub fn fault(&self) -> Option<String> {
        let program = PathBuf::from(&self.program);
        let folders = match self.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH")) {
            _ if cfg!(not(unix)) || self.env_from.contains_key("PATH") => return None,
            Some(path) if program.components().count() == 1 => std::env::split_paths(&path).collect(),
            _ => vec![PathBuf::new()],
        };
        let found = folders.iter().any(|folder| is_executable(&self.folder.join(folder).join(&program)));
        (!found).then(|| format!("the program {} is missing or not executable", self.program))
    }
}

fn is_executable(path: &std::path::Path) -> bool {
    path.metadata().is_ok_and(|file| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file) & 0o111 == 0 {
            return false;
        }
        file.is_file()
    })
}
