//! Sizes past which a response is refused. `docs/providers.md` states them.

const MIB: usize = 1 << 20;

/// One event of a stream. A generated image is a few MiB.
pub(crate) const EVENT: usize = 32 * MIB;
/// A whole response, and all that a stream adds up to.
pub(crate) const REPLY: usize = 64 * MIB;
/// A response with embeddings: 2,048 vectors of 4,096 numbers in decimal are about 180 MiB.
pub(crate) const EMBEDDINGS: usize = 256 * MIB;
/// How much of an error's body is read.
pub(crate) const ERROR_BODY: usize = 64 << 10;
/// Elements in one value of a response. Each takes far more memory than the two bytes that it may be written in.
pub(crate) const ELEMENTS: usize = 1_000_000;
/// Levels of nesting in a schema.
pub(crate) const SCHEMA_DEPTH: usize = 128;

/// Says that `what` is past `limit`.
pub(crate) fn exceeded(what: &str, limit: usize) -> String {
    format!("{what} is larger than the limit of {} MiB", limit / MIB)
}
