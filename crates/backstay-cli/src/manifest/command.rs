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
        if self.env_from.contains_key("PATH") {
            return None;
        }
        let command = Command::new(&self.program).current_dir(&self.folder);
        let command = self.env.get("PATH").into_iter().fold(command, |command, path| command.env("PATH", path));
        command.check_program().err().map(|_| format!("the program {} is missing or not executable", self.program))
    }
}
