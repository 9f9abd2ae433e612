//! Sends spans over OTLP, in the types and values that the GenAI conventions ask for.

use std::time::Duration;

use opentelemetry::{Array, KeyValue, StringValue, Value};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

/// The providers that the conventions know by another name.
const PROVIDERS: [(&str, &str); 4] =
    [("azure", "azure.ai.openai"), ("google", "gcp.gemini"), ("mistral", "mistral_ai"), ("xai", "x_ai")];

#[derive(Debug)]
pub struct Exporter(pub opentelemetry_otlp::SpanExporter);

impl SpanExporter for Exporter {
    async fn export(&self, mut spans: Vec<SpanData>) -> OTelSdkResult {
        spans.iter_mut().flat_map(|span| &mut span.attributes).for_each(conform);
        self.0.export(spans).await
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

fn conform(attribute: &mut KeyValue) {
    let value = match attribute.key.as_str() {
        // A field of `tracing` cannot hold a list, so the library writes this one as JSON.
        "gen_ai.response.finish_reasons" => serde_json::from_str::<Vec<String>>(&attribute.value.as_str())
            .ok()
            .map(|reasons| Value::Array(Array::String(reasons.into_iter().map(StringValue::from).collect()))),
        "gen_ai.provider.name" => {
            PROVIDERS.iter().find(|(own, _)| *own == attribute.value.as_str()).map(|(_, known)| Value::from(*known))
        }
        _ => None,
    };
    if let Some(value) = value {
        attribute.value = value;
    }
}
