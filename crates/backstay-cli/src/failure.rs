//! How a command ends when it does not succeed: the cause and the exit status.

use std::io;
use std::process::ExitCode;

use backstay::model::JsonObject;
use backstay::{Error, ErrorCode};

/// Why a command did not succeed.
#[derive(Debug)]
pub enum Failure {
    /// The work failed. With `--json`, `fields` stand beside `error`.
    Work { error: Error, fields: JsonObject },
    /// The command has said all there is to say. The code gives the exit status.
    Reported(ErrorCode),
    /// Standard output cannot be written.
    Output(io::Error),
}

/// What a command ends in.
pub type CommandResult<T = ()> = Result<T, Failure>;

/// An error in flags, files or variables.
pub fn configuration(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Configuration, message)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Work { error, fields: JsonObject::new() }
    }
}

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Work { error, .. } => exit_status(error.code),
            Self::Reported(code) => exit_status(*code),
            // A shell gives the same status to a program that SIGPIPE ends.
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => 141,
            Self::Output(_) => 1,
        })
    }
}

fn exit_status(code: ErrorCode) -> u8 {
    match code {
        ErrorCode::Configuration => 2,
        ErrorCode::Waiting => 75,
        ErrorCode::Cancelled => 130,
        _ => 1,
    }
}
