//! Tools: their definition, validation and execution.
