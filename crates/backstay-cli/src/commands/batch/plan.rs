//! Every row's prompt, made before the first call.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::input::{self, Record};
use super::template::Template;
use crate::console::{Console, text};

/// The prompts wait in a temporary file, so that the input may be a pipe, larger than memory, or edited meanwhile.
pub struct Plan {
    spool: File,
    /// The digest of each row's prompt.
    prompts: Vec<u64>,
    /// For each row, how many before it have the same prompt.
    repeats: Vec<u32>,
    /// Of all the cells and prompts.
    pub digest: u64,
    pub malformed: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    /// Counted from 1.
    pub row: usize,
    /// Or what is wrong with the row.
    pub prompt: Result<String, String>,
}

impl Plan {
    /// The temporary file goes in `folder`, as the system's may be in memory.
    pub fn make(path: &Path, template: &Template, folder: &Path, console: &Console) -> io::Result<Self> {
        let unwritable = |error| io::Error::other(format!("its rows cannot be kept in {}: {error}", folder.display()));
        let mut spool = BufWriter::new(tempfile::tempfile_in(folder).map_err(unwritable)?);
        let (mut prompts, mut all, mut malformed) = (Vec::new(), Xxh3::new(), 0);
        let (mut blank, mut first_blank) = (0, None);
        input::read(path, template.columns(), console, |Record { line, digest, cells }| {
            all.update(&digest.to_le_bytes());
            for cell in cells.iter().flatten() {
                all.update(&xxh3_64(cell.as_bytes()).to_le_bytes());
            }
            if cells.as_ref().is_ok_and(|cells| cells.iter().all(|cell| cell.trim().is_empty())) {
                (blank, first_blank) = (blank + 1, first_blank.or(Some(line)));
            }
            let prompt = cells.map(|cells| template.render(&cells)).and_then(not_empty);
            let task = Task { row: prompts.len() + 1, prompt: prompt.map_err(|why| format!("line {line}: {why}")) };
            prompts.push(task.prompt.as_ref().map_or(0, |prompt| xxh3_64(prompt.as_bytes())));
            malformed += u64::from(task.prompt.is_err());
            let written = serde_json::to_writer(&mut spool, &task).map_err(io::Error::from);
            written.and_then(|()| spool.write_all(b"\n")).map_err(unwritable)
        })?;
        if let Some(line) = first_blank {
            let rows = text::count(blank, "row");
            console.warn(&format!("! the prompt's columns are all empty in {rows}, the first on line {line}"));
        }
        let spool = spool.into_inner().map_err(|error| unwritable(error.into_error()))?;
        Ok(Self { spool, repeats: repeats(&prompts), prompts, digest: all.digest(), malformed })
    }

    pub fn rows(&self) -> usize {
        self.prompts.len()
    }

    /// The row's key in the batch. It goes by the prompt, so a row keeps its run when others are added, removed or moved.
    pub fn key(&self, row: usize) -> Option<String> {
        let at = row.checked_sub(1)?;
        Some(format!("{:016x}-{}", self.prompts.get(at)?, self.repeats.get(at)?))
    }

    /// All rows, in order. One reading ends the one before it.
    pub fn tasks(&self) -> io::Result<impl Iterator<Item = io::Result<Task>> + Send + use<>> {
        let mut spool = self.spool.try_clone()?;
        spool.rewind()?;
        Ok(BufReader::new(spool).lines().map(|line| Ok(serde_json::from_str(&line?)?)))
    }
}

fn not_empty(prompt: String) -> Result<String, String> {
    if prompt.trim().is_empty() { Err("its prompt is empty".to_owned()) } else { Ok(prompt) }
}

/// By sorting, which takes less memory than a map of the prompts would.
fn repeats(prompts: &[u64]) -> Vec<u32> {
    let (mut order, mut repeats) = (Vec::from_iter(0..prompts.len()), vec![0; prompts.len()]);
    order.sort_unstable_by_key(|&at| (prompts.get(at), at));
    for alike in order.chunk_by(|&a, &b| prompts.get(a) == prompts.get(b)) {
        for (count, &at) in (0..).zip(alike) {
            if let Some(repeat) = repeats.get_mut(at) {
                *repeat = count;
            }
        }
    }
    repeats
}
