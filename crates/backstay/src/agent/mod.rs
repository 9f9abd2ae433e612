//! Agents: a bounded loop of model calls and tool calls.
