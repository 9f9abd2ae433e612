use std::any::Any;

/// The message of a caught panic. It takes the box, which would otherwise be mistaken for the payload.
pub(crate) fn panic_text(panic: &Box<dyn Any + Send>) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}
