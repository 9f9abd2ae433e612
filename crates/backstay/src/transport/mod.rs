//! The `Provider` that speaks HTTP, once for all protocols.
