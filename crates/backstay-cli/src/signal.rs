//! Turns Ctrl-C and its kin into cancellation.

use std::io;
use std::time::Duration;

use backstay::{CancellationToken, Error, ErrorCode, Result};

use crate::failure::configuration;

/// How long cancelled work may take to end. It needs far less, unless it is blocked on a pipe that nobody reads.
const GRACE: Duration = Duration::from_secs(10);

/// A token that fires when the process is told to stop.
///
/// The signals are watched from a thread of their own, so they work while the main one is blocked on its output.
pub fn cancellation_token() -> Result<CancellationToken> {
    watch().map_err(|error| configuration(format!("cannot watch for signals: {error}")))
}

/// Does `work` that takes no token of its own, and drops it if `token` fires.
pub async fn unless_cancelled<T>(token: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    token.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::new(ErrorCode::Cancelled, "cancelled")))
}

fn watch() -> io::Result<CancellationToken> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let stop = {
        let _context = runtime.enter();
        stop_signal()?
    };
    let token = CancellationToken::new();
    let fired = token.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        runtime.block_on(stop);
        fired.cancel();
        std::thread::sleep(GRACE);
        std::process::exit(130);
    })?;
    Ok(token)
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()> + Send + use<>> {
    use std::io::IsTerminal;

    use tokio::signal::unix::{SignalKind, signal};

    let mut signals = vec![signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    // A handler would undo `nohup`, which also takes the output away from the terminal.
    if io::stdout().is_terminal() || io::stderr().is_terminal() {
        signals.push(signal(SignalKind::hangup())?);
    }
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()> + Send + use<>> {
    let mut ctrl_c = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        ctrl_c.recv().await;
    })
}
