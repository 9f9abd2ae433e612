//! What an operator tells `serve`. A signal that comes while it is busy is kept for later.

use std::io;

use backstay::Result;
#[cfg(unix)]
use tokio::signal::unix::{Signal as Source, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Source, ctrl_c};

use crate::failure::configuration;

pub struct Signals {
    pub stop: Signal,
    pub reload: Signal,
}

/// The system's signals that mean the same.
pub struct Signal(Vec<Source>);

impl Signals {
    pub fn watch() -> Result<Self> {
        Self::register().map_err(|error| configuration(format!("cannot watch for signals: {error}")))
    }

    #[cfg(unix)]
    fn register() -> io::Result<Self> {
        let stop = vec![signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        Ok(Self { stop: Signal(stop), reload: Signal(vec![signal(SignalKind::hangup())?]) })
    }

    #[cfg(windows)]
    fn register() -> io::Result<Self> {
        Ok(Self { stop: Signal(vec![ctrl_c()?]), reload: Signal(Vec::new()) })
    }
}

impl Signal {
    pub async fn next(&mut self) {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        futures_util::future::select_all(self.0.iter_mut().map(|source| Box::pin(source.recv()))).await;
    }
}
