//! What an error can show about a request, and which evidence counts when there is more than one piece.

use crate::error::ErrorCode;

/// How a request failed. A later variant outranks an earlier one, so any that leaves the outcome unknown outranks all
/// that do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Symptom {
    /// A 4xx other than 408 and 429.
    Rejected,
    RateLimited,
    /// A 503.
    Unavailable,
    /// A refused connection, a failed DNS look-up, or no route.
    Unreachable,
    /// A time-out before anything was sent.
    ConnectTimedOut,
    /// An early close, a reset or a cut body.
    AnswerLost,
    TimedOut,
    /// A 5xx other than 503.
    ServerError,
}

impl Symptom {
    pub(super) fn of_status(status: u16) -> Option<Self> {
        match status {
            408 => Some(Self::TimedOut),
            429 => Some(Self::RateLimited),
            503 => Some(Self::Unavailable),
            400..=499 => Some(Self::Rejected),
            500..=599 => Some(Self::ServerError),
            _ => None,
        }
    }
}

/// A symptom, and how plainly the error shows it. The greatest piece of evidence decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// Words such as "error sending request", which also head a refused connection.
    Vague(Symptom),
    Clear(Symptom),
}

impl Evidence {
    /// A code is vague: `Transport` stands for a refused connection too.
    pub(super) fn of_code(code: ErrorCode) -> Option<Self> {
        match code {
            ErrorCode::Timeout => Some(Self::Vague(Symptom::TimedOut)),
            ErrorCode::Transport | ErrorCode::StreamProtocol => Some(Self::Vague(Symptom::AnswerLost)),
            ErrorCode::ProviderServerError => Some(Self::Vague(Symptom::ServerError)),
            _ => None,
        }
    }

    pub(super) fn leaves_outcome_unknown(self) -> bool {
        self.symptom() >= Symptom::AnswerLost
    }

    pub(super) fn code(self) -> ErrorCode {
        match self.symptom() {
            Symptom::Rejected => ErrorCode::ToolExecutionFailed,
            Symptom::RateLimited => ErrorCode::RateLimited,
            Symptom::Unavailable | Symptom::ServerError => ErrorCode::ProviderServerError,
            Symptom::Unreachable | Symptom::AnswerLost => ErrorCode::Transport,
            Symptom::ConnectTimedOut | Symptom::TimedOut => ErrorCode::Timeout,
        }
    }

    fn symptom(self) -> Symptom {
        let (Self::Vague(symptom) | Self::Clear(symptom)) = self;
        symptom
    }
}
