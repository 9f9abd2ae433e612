//! `OUT.batch`: the file beside the output that says whose it is, and that the running batch keeps locked.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use backstay::model::Digest;
use serde::{Deserialize, Serialize};

use crate::console::text::one_line;

/// What makes one batch's answers differ from another's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    /// The batch's name in the store.
    pub batch: String,
    pub agent: String,
    pub model: String,
    /// Without its credentials.
    pub base_url: Option<String>,
    pub prompt: String,
    pub schema: Option<Digest>,
    pub input: u64,
    pub rows: usize,
}

/// How a batch differs from the one that wrote the output.
pub struct Changes {
    pub each: Vec<String>,
    /// The answer of a row whose prompt is the same is still of use.
    pub can_update: bool,
}

/// The sole right to write one output. The system ends it with the process.
pub struct Claim {
    file: File,
    path: PathBuf,
    pub earlier: Option<Definition>,
}

impl Claim {
    pub fn take(out: &Path) -> io::Result<Self> {
        let path = out.with_added_extension("batch");
        // Before anything is made beside a file that is none of ours.
        if !path.exists() && out.metadata().is_ok_and(|out| out.len() > 0) {
            return Err(not_ours());
        }
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(&path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another batch is writing it; wait for that one or stop it"),
            TryLockError::Error(error) => error,
        })?;
        let earlier = serde_json::Deserializer::from_reader(BufReader::new(&file)).into_iter().next().transpose();
        let in_the_way = |_| io::Error::other(format!("{} is in the way; move it, or change --out", path.display()));
        Ok(Self { earlier: earlier.map_err(in_the_way)?, file, path })
    }

    /// In place, as the lock is on this very file. What a crash leaves after the new text is never read.
    pub fn record(&mut self, definition: &Definition) -> io::Result<()> {
        let text = serde_json::to_string_pretty(definition)? + "\n";
        self.file.rewind()?;
        self.file.write_all(text.as_bytes())?;
        self.file.set_len(text.len() as u64)?;
        self.file.sync_all()
    }

    /// Where the output is written anew before it is replaced.
    pub fn draft(&self) -> PathBuf {
        self.path.with_added_extension("draft")
    }
}

impl Definition {
    pub fn changes_since(&self, earlier: &Self, input: &Path) -> Changes {
        let mut each = Vec::new();
        if self.agent != earlier.agent {
            each.push(format!("the agent has changed: it was `{}`", earlier.agent));
        }
        if self.schema != earlier.schema {
            each.push("the schema has changed".to_owned());
        }
        let (can_update, input) = (each.is_empty(), input.display());
        if self.model != earlier.model {
            each.push(format!("the model has changed: it was {}", earlier.model));
        }
        if self.base_url != earlier.base_url {
            let [was, is] = [earlier, self].map(|it| it.base_url.as_deref().unwrap_or("the provider's own"));
            each.push(format!("the base URL has changed: it was {was} and is {is} (--base-url sets it)"));
        }
        if self.prompt != earlier.prompt {
            each.push(format!("the prompt has changed: it was `{}`", one_line(&earlier.prompt, 200)));
        }
        if self.rows != earlier.rows {
            each.push(format!("the input {input} has changed: its rows were {} and are {}", earlier.rows, self.rows));
        } else if self.input != earlier.input && self.prompt == earlier.prompt {
            each.push(format!(
                "the input {input} has changed: it has as many rows, with other text or in another order"
            ));
        }
        Changes { each, can_update }
    }
}

pub fn not_ours() -> io::Error {
    io::Error::other("it exists and holds lines that this batch did not write; move it, or change --out")
}
