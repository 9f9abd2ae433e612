//! The output: a line is added as each row ends, and the lines are put in row order when the batch stops.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use backstay::{AgentRun, ErrorCode, Result, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::claim::{Claim, not_ours};
use crate::console::text::printable_json;

const LINE_START: &[u8] = br#"{"row":"#;
const NO_LINE: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Succeeded,
    Failed,
    Waiting,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub row: usize,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    output_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    object: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    error: Option<Value>,
    /// A malformed row has no run.
    pub run_id: Option<String>,
    pub usage: Option<Usage>,
}

impl Line {
    pub fn new(row: usize, run_id: Option<String>, result: Result<AgentRun>) -> Self {
        let line = |status, usage| Self { row, status, output_text: None, object: None, error: None, run_id, usage };
        match result {
            Ok(AgentRun { output_text, object, usage_total, .. }) => {
                Self { output_text: Some(output_text), object, ..line(Status::Succeeded, Some(usage_total)) }
            }
            Err(error) => {
                let usage = error.partial_run().map(|run| run.usage_total);
                match error.code {
                    ErrorCode::Waiting => line(Status::Waiting, usage),
                    _ => Self { error: Some(error.to_json()), ..line(Status::Failed, usage) },
                }
            }
        }
    }
}

/// At no moment has it two lines for one row.
pub struct Output {
    path: PathBuf,
    file: File,
    length: u64,
    /// Where each row's line starts.
    starts: Vec<u64>,
    claim: Claim,
}

impl Output {
    /// Goes on from what is there, with the lines that `stands` is true of. If one is not of a run whose id begins with
    /// `earlier`, the file is someone else's and is left as it is.
    pub fn open(
        path: &Path,
        claim: Claim,
        rows: usize,
        earlier: Option<&str>,
        mut stands: impl FnMut(&Line) -> bool,
    ) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let (mut starts, mut length, mut is_all_kept) = (vec![NO_LINE; rows], 0, true);
        let (mut reader, mut text) = (BufReader::new(&file), Vec::new());
        while let read @ 1.. = reader.read_until(b'\n', &mut text)? {
            let line = own_line(&text, earlier.ok_or_else(not_ours)?)?;
            let free = |line: &Line| line.row.checked_sub(1).filter(|&at| starts.get(at) == Some(&NO_LINE));
            match line.and_then(|line| free(&line).filter(|_| stands(&line))).and_then(|at| starts.get_mut(at)) {
                Some(start) => *start = length,
                None => is_all_kept = false,
            }
            length += read as u64;
            text.clear();
        }
        let mut output = Self { path: path.to_owned(), file, length, starts, claim };
        if !is_all_kept {
            output.rewrite()?;
        }
        Ok(output)
    }

    pub fn claim(&mut self) -> &mut Claim {
        &mut self.claim
    }

    /// For each row, whether it has its line.
    pub fn written(&self) -> Vec<bool> {
        self.starts.iter().map(|&start| start != NO_LINE).collect()
    }

    /// Not synced: the store has the outcome, and gives it again if the line is lost.
    pub fn add(&mut self, line: &Line) -> io::Result<()> {
        let text = printable_json(&serde_json::to_string(line)?).into_owned() + "\n";
        self.file.write_all(text.as_bytes())?;
        if let Some(start) = line.row.checked_sub(1).and_then(|at| self.starts.get_mut(at)) {
            *start = self.length;
        }
        self.length += text.len() as u64;
        Ok(())
    }

    pub fn close(mut self) -> io::Result<()> {
        let is_ordered = self.starts.iter().filter(|&&start| start != NO_LINE).is_sorted();
        if is_ordered { self.file.sync_all() } else { self.rewrite() }
    }

    /// Replaces the file at one stroke by one with the lines in order.
    fn rewrite(&mut self) -> io::Result<()> {
        let draft = self.claim.draft();
        drop(fs::remove_file(&draft));
        let file = OpenOptions::new().read(true).append(true).create_new(true).open(&draft)?;
        let replaced = self.copy_to(&file).and_then(|()| fs::rename(&draft, &self.path));
        replaced.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.file = file;
        Ok(())
    }

    fn copy_to(&mut self, file: &File) -> io::Result<()> {
        file.set_permissions(self.file.metadata()?.permissions())?;
        let (mut from, mut to, mut text) = (BufReader::new(&self.file), BufWriter::new(file), Vec::new());
        let mut position = from.seek(SeekFrom::Start(0))?;
        self.length = 0;
        for start in self.starts.iter_mut().filter(|start| **start != NO_LINE) {
            // Relative, as that keeps the buffer, and rows end nearly in order.
            from.seek_relative(start.wrapping_sub(position).cast_signed())?;
            text.clear();
            position = *start + from.read_until(b'\n', &mut text)? as u64;
            to.write_all(&text)?;
            *start = self.length;
            self.length += text.len() as u64;
        }
        to.flush()?;
        file.sync_all()
    }
}

/// `None` for what a crash leaves: the start of a line, or zeros where one was never written.
fn own_line(text: &[u8], prefix: &str) -> io::Result<Option<Line>> {
    let written = text.split(|&byte| byte == 0).next().unwrap_or_default();
    if !written.ends_with(b"\n") && (written.starts_with(LINE_START) || LINE_START.starts_with(written)) {
        return Ok(None);
    }
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    let is_own = |line: &Line| match &line.run_id {
        Some(run_id) => run_id.starts_with(prefix),
        None => line.status == Status::Failed,
    };
    let line = serde_json::from_slice(text).ok().filter(is_own).ok_or_else(not_ours)?;
    Ok(text.ends_with(b"\n").then_some(line))
}
