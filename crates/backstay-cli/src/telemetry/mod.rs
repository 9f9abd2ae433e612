//! What the process tells monitoring: Prometheus metrics and OpenTelemetry traces.

mod exporter;
mod labels;
pub mod metrics;
pub mod traces;
