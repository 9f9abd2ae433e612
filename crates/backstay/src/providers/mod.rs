//! The named clients and the presets of compatible servers.
