//! Exports the library's spans where the standard `OTEL_*` variables say, and passes its warnings on.

use std::fmt::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::exporter::Exporter;
use crate::console::Console;
use crate::console::text::one_line;

/// The longest that a collector can hold up the exit.
const FLUSH_LIMIT: Duration = Duration::from_secs(3);

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// Whether the variables ask for spans.
fn are_wanted() -> bool {
    let has_endpoint = otlp_variable("ENDPOINT").is_some();
    let exporters = variable("OTEL_TRACES_EXPORTER");
    exporters.map_or(has_endpoint, |names| names.split(',').any(|name| name.trim() == "otlp"))
        && variable("OTEL_SDK_DISABLED").is_none_or(|disabled| disabled != "true")
}

/// Whether exported spans are to hold the messages.
pub fn include_content() -> bool {
    PROVIDER.get().is_some()
        && variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
            .is_some_and(|mode| matches!(mode.as_str(), "true" | "span_only" | "span_and_event"))
}

/// For a command with no log. It prints the store's warnings, so that a run never waits for a store in silence. Where no
/// spans are wanted, each span costs one comparison.
pub fn start_on_console(console: &Console) {
    start(ToConsole(console.clone()), &[module_path!(), "backstay::durable", "backstay::store"]);
}

/// Exports spans if the variables ask for it. `log` gets the exporter's warnings, and those from these modules.
/// A fault in the variables is only a warning, as the work matters more than its trace.
pub fn start(log: impl Layer<Registry> + Send + Sync, modules: &[&'static str]) {
    let provider = are_wanted().then(provider).transpose();
    let (fault, provider) = (provider.as_ref().err().cloned(), provider.unwrap_or_default());
    let spans = provider.map(|provider| {
        let tracer = PROVIDER.get_or_init(|| provider).tracer("backstay");
        let layer = tracing_opentelemetry::layer().with_tracer(tracer).with_location(false).with_threads(false);
        let layer = layer.with_tracked_inactivity(false).with_target(false).with_level(false);
        layer.with_filter(filter_fn(is_exported).with_max_level_hint(LevelFilter::INFO))
    });
    let sources =
        Targets::new().with_targets(modules.iter().chain(&["opentelemetry"]).map(|&module| (module, Level::WARN)));
    let subscriber = tracing_subscriber::registry().with(log.with_filter(sources)).with(spans);
    drop(tracing::subscriber::set_global_default(subscriber));
    if let Some(fault) = fault {
        tracing::warn!("no spans are exported: {fault}");
    }
}

/// Sends the spans that are left. The exporter warns if it cannot.
pub fn flush() {
    drop(PROVIDER.get().map(|provider| provider.shutdown_with_timeout(FLUSH_LIMIT)));
}

fn provider() -> Result<SdkTracerProvider, String> {
    if let Some(protocol) = otlp_variable("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        return Err(format!("the OTLP protocol must be http/protobuf, not {protocol}; its usual port is 4318"));
    }
    if otlp_variable("ENDPOINT").is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
        return Err("the OTLP endpoint must begin with http:// or https://".to_owned());
    }
    let exporter =
        opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(|error| error.to_string())?;
    let resource = || Resource::builder().with_attribute(KeyValue::new("backstay.version", env!("CARGO_PKG_VERSION")));
    let resource = match resource().build().get(&Key::new("service.name")) {
        Some(name) if !name.as_str().starts_with("unknown_service") => resource(),
        _ => resource().with_service_name("backstay"),
    };
    Ok(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(Exporter(exporter)).build())
}

/// The library's spans, and of its events those of a model call. Others may hold an error that quotes a prompt.
fn is_exported(metadata: &Metadata<'_>) -> bool {
    let target = metadata.target();
    *metadata.level() <= Level::INFO && (target == "backstay" || metadata.is_span() && target.starts_with("backstay"))
}

/// In lower case. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn otlp_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// A warning in words.
pub fn describe(event: &Event<'_>) -> String {
    let (mut message, mut details) = (String::new(), String::new());
    event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
        let _ = match field.name() {
            "message" => write!(message, "{value:?}"),
            name => write!(details, "; {name}: {value:?}"),
        };
    });
    let subject = if event.metadata().target().starts_with("backstay") { "" } else { "spans may be lost: " };
    format!("{subject}{}", (message + &details).trim_start_matches("; "))
}

struct ToConsole(Console);

impl<S: Subscriber> Layer<S> for ToConsole {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0.warn(&format!("! {}", one_line(&describe(event), 400)));
    }
}
