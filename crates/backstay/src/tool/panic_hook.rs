//! Keeps a run's secrets out of what the process prints when a tool panics.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::borrow::Cow;
use std::io::Write;
use std::panic::{self, PanicHookInfo};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::secret::Redactor;

tokio::task_local! {
    /// Set only while a tool's code is on the stack.
    static SECRETS: Redactor;
}

static IS_DISABLED: AtomicBool = AtomicBool::new(false);

/// Leaves the process's panic hook alone. Call it before the first run.
///
/// By default backstay puts a hook of its own in front, which redacts the message of a tool's panic. With this, your
/// hook gets every message as it is, and must keep secrets out of what it prints. Results and logs are still redacted.
pub fn disable_panic_hook() {
    IS_DISABLED.store(true, Ordering::Relaxed);
}

/// Runs `future`, which may panic with one of `secrets` in its message.
pub(super) fn redacting<F: Future>(secrets: &Redactor, future: F) -> impl Future<Output = F::Output> + use<F> {
    install_for(secrets);
    SECRETS.scope(secrets.clone(), future)
}

/// The same for a function.
pub(super) fn redacting_blocking<T>(secrets: &Redactor, function: impl FnOnce() -> T) -> T {
    install_for(secrets);
    SECRETS.sync_scope(secrets.clone(), function)
}

/// Installs the hook only when a tool first has secrets, so that it comes in front of one that the application sets at its start.
fn install_for(secrets: &Redactor) {
    static CHAINED: Once = Once::new();
    // A thread that is unwinding may not change the hook.
    if !secrets.is_empty() && !IS_DISABLED.load(Ordering::Relaxed) && !std::thread::panicking() {
        CHAINED.call_once(|| {
            let previous = panic::take_hook();
            panic::set_hook(Box::new(move |panic| match message_without_secrets(panic) {
                Some(message) => report(panic, &message),
                None => previous(panic),
            }));
        });
    }
}

/// `None` unless a tool has panicked and its message held a secret.
fn message_without_secrets(panic: &PanicHookInfo<'_>) -> Option<String> {
    let message = panic.payload_as_str().filter(|_| !IS_DISABLED.load(Ordering::Relaxed))?;
    match SECRETS.try_with(|secrets| secrets.redact(message)).ok()? {
        Cow::Owned(clean) => Some(clean),
        Cow::Borrowed(_) => None,
    }
}

/// Another hook cannot be given a changed message, so this prints what the default one would. Under `panic = "abort"`
/// it is the only report. It does not log, as a subscriber that panicked here would abort the process.
fn report(panic: &PanicHookInfo<'_>, message: &str) {
    let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
    let mut text = format!("\na tool panicked{place}:\n{message}\n");
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        text += &format!("stack backtrace:\n{backtrace}");
    }
    let _ = std::io::stderr().write_all(text.as_bytes());
}
