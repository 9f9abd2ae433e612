//! Events and spans, and other people's code that panics.

use backstay::call::{Attempt, ProviderEvent, ProviderStream};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, CallEvent, ChatRequest, ChatResponse, Client, Provider, Result};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::log::Log;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn both_observers_hear_everything_though_another_panics() {
    let (of_client, of_request) = (Events::default(), Events::default());
    let model = ScriptedModel::new([Reply::rate_limited(secs(3)), Reply::text("fine").after(secs(1))]);
    let client = model.builder().on_event(|_| panic!("on purpose")).on_event(of_client.observer()).build().unwrap();
    client.generate(request().on_event(of_request.observer()).build().unwrap()).await.unwrap();
    assert_eq!(of_request.take_names(), ["retry", "finished"]);
    let stored = serde_json::to_string(&of_client.take()).unwrap();
    let [_, CallEvent::Finished { origin, usage, duration, attempts, error: None, .. }] =
        serde_json::from_str::<[CallEvent; 2]>(&stored).unwrap()
    else {
        panic!("{stored}")
    };
    assert_eq!((origin.model.as_str(), usage.total_tokens(), duration, attempts), ("model", Some(15), secs(4), 2));
}

/// It panics in `generate`, and streams what it is given.
struct Unruly(fn() -> Result<ProviderEvent>);

impl Provider for Unruly {
    fn name(&self) -> &str {
        "unruly"
    }

    fn generate<'a>(&'a self, _: &'a ChatRequest, _: &'a Attempt) -> BoxFuture<'a, Result<ChatResponse>> {
        panic!("on purpose")
    }

    fn stream<'a>(&'a self, _: &'a ChatRequest, _: &'a Attempt) -> BoxFuture<'a, Result<ProviderStream>> {
        Box::pin(async { Ok(stream::repeat_with(self.0).boxed()) })
    }
}

#[tokio::test]
async fn a_providers_panic_is_an_error_and_frees_its_slot() {
    let client = Client::builder(Unruly(|| panic!("on purpose"))).max_concurrency(1).build().unwrap();
    for stream in [false, true, false] {
        assert!(ask(&client, stream).await.unwrap_err().message.contains("panicked: on purpose"));
    }
}

#[tokio::test]
async fn a_flood_of_keep_alives_still_stalls() {
    let builder = Client::builder(Unruly(|| Ok(ProviderEvent::KeepAlive)));
    let client = builder.stall_timeout(millis(20)).max_retries(0).build().unwrap();
    assert_eq!(ask(&client, true).await.unwrap_err().context.bound.unwrap().name, Bound::Stall);
}

#[tokio::test]
async fn a_span_has_content_only_if_asked() {
    let (log, model) = (Log::default(), ScriptedModel::from_fn(|_| Reply::text("the answer")));
    let subscriber =
        tracing_subscriber::fmt().with_ansi(false).with_writer(log.writer()).with_span_events(FmtSpan::CLOSE);
    // With one dispatcher only, a test on another thread could switch the span off for all threads.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing::subscriber::set_default(subscriber.finish());
    for (builder, content) in [(model.builder(), false), (model.builder().trace_content(), true)] {
        tracing::callsite::rebuild_interest_cache();
        ask(&builder.build().unwrap(), true).await.unwrap();
        let text = log.take();
        for field in ["otel.name=chat model", "gen_ai.provider.name=\"scripted\"", "gen_ai.usage.output_tokens=5"] {
            assert!(text.contains(field), "{text}");
        }
        assert_eq!((text.contains("Hello"), text.contains("the answer")), (content, content), "{text}");
    }
}

struct Wrapper(std::sync::Arc<dyn Provider>);

impl Provider for Wrapper {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn generate<'a>(&'a self, request: &'a ChatRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<ChatResponse>> {
        self.0.generate(request, attempt)
    }

    fn stream<'a>(&'a self, request: &'a ChatRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<ProviderStream>> {
        self.0.stream(request, attempt)
    }

    fn inner(&self) -> Option<&dyn Provider> {
        Some(&self.0)
    }
}

#[tokio::test]
async fn a_wrapper_keeps_the_prices_embeddings_and_redaction_of_what_it_wraps() {
    let key = "sk-0123456789abcdef";
    let server = backstay::testing::Loopback::start([Reply::text(key), Reply::embeddings([vec![0.5]])]).await;
    let price = backstay::providers::Price::per_million(1e6, 0.0);
    let wrapped = server.builder("openai").api_key(key).price("model", price).build().unwrap();
    let client = Client::builder(Wrapper(wrapped.provider())).build().unwrap();
    let response = client.generate(hello()).await.unwrap();
    assert_eq!((response.output_text.as_str(), response.usage.cost_usd), ("[redacted]", Some(10.0)));
    assert_eq!(client.embed(backstay::call::EmbedRequest::new("model", ["a"])).await.unwrap().embeddings, [[0.5]]);
}
