//! Asks the person at the terminal.

use std::io::{self, IsTerminal};

use super::text::printable;
use super::{Console, Line, WARNING};

impl Console {
    /// Whether somebody can see a question and answer it.
    pub fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// The line that the person types, trimmed, or `None` at the end of input.
    pub async fn ask(&self, question: &str) -> Option<String> {
        // What was typed before the question appeared is no answer to it.
        #[cfg(unix)]
        let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
        self.aside(&format!("{WARNING}{}{WARNING:#} ", printable(question)));
        *self.cursor() = Line::Question;
        let typed = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await.ok()??.ok()?;
        *self.cursor() = Line::Empty;
        Some(typed.trim().to_owned())
    }
}
