//! An OTLP/HTTP receiver that decodes with OpenTelemetry's own protobuf types.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::HeaderMap;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use prost::Message;
use serde_json::{Value, json};

pub struct Collector {
    pub url: String,
    pub received: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
}

impl Collector {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let collector = Self { url: format!("http://{}", listener.local_addr().unwrap()), received: Arc::default() };
        let received = collector.received.clone();
        let receive = async move |headers: HeaderMap, body: Bytes| received.lock().unwrap().push((headers, body));
        let routes = axum::Router::new().route("/v1/traces", axum::routing::post(receive));
        tokio::spawn(axum::serve(listener, routes).into_future());
        collector
    }

    pub fn resources(&self) -> Vec<ResourceSpans> {
        let decode = |(_, body): &(_, Bytes)| ExportTraceServiceRequest::decode(body.clone()).unwrap().resource_spans;
        self.received.lock().unwrap().iter().flat_map(decode).collect()
    }

    pub fn spans(&self) -> Vec<Span> {
        self.resources().into_iter().flat_map(|all| all.scope_spans).flat_map(|scope| scope.spans).collect()
    }

    /// The first span of this name.
    pub fn span(&self, name: &str) -> Span {
        self.spans().into_iter().find(|span| span.name == name).unwrap_or_else(|| panic!("{:#?}", self.tree()))
    }

    /// Each span as the names from its root down to it, sorted.
    pub fn tree(&self) -> Vec<String> {
        fn path(span: &Span, all: &[Span]) -> String {
            if span.parent_span_id.is_empty() {
                return span.name.clone();
            }
            let parent = all.iter().find(|it| it.span_id == span.parent_span_id && it.trace_id == span.trace_id);
            format!("{} > {}", path(parent.expect("its parent was not sent"), all), span.name)
        }
        let spans = self.spans();
        let mut paths: Vec<_> = spans.iter().map(|span| path(span, &spans)).collect();
        paths.sort();
        paths
    }

    /// Whether these bytes are anywhere in what was sent.
    pub fn holds(&self, text: &str) -> bool {
        self.received.lock().unwrap().iter().any(|(_, body)| String::from_utf8_lossy(body).contains(text))
    }
}

/// As a JSON object, which keeps each value's type.
pub fn attributes(list: &[KeyValue]) -> Value {
    fn plain(value: &AnyValue) -> Value {
        match value.value.as_ref().unwrap() {
            any_value::Value::StringValue(text) => json!(text),
            any_value::Value::IntValue(number) => json!(number),
            any_value::Value::DoubleValue(number) => json!(number),
            any_value::Value::ArrayValue(array) => array.values.iter().map(plain).collect(),
            other => json!(format!("{other:?}")),
        }
    }
    list.iter().map(|pair| (pair.key.clone(), plain(pair.value.as_ref().unwrap()))).collect()
}
