use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::call::ChatRequestBuilder;
use backstay::{CallEvent, ChatRequest, ChatResponse, Client, Result, StreamEvent};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub const PROTOCOLS: [&str; 4] = ["openai", "openai-compatible", "anthropic", "google"];

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn request() -> ChatRequestBuilder {
    ChatRequest::builder("model").user("Hello")
}

pub fn hello() -> ChatRequest {
    request().build().unwrap()
}

pub async fn timed<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (work.await, start.elapsed())
}

/// A stream's text, with `|` at each restart and `!` for each whole tool call, and its end.
pub async fn streamed(client: &Client, request: ChatRequest) -> (String, Result<ChatResponse>) {
    let mut shown = String::new();
    let end = async {
        let mut stream = client.stream(request).await?;
        loop {
            match stream.next().await.expect("Done or an error")? {
                StreamEvent::TextDelta { text } => shown += &text,
                StreamEvent::Restarted { .. } => shown += "|",
                StreamEvent::ToolCall { .. } => shown += "!",
                StreamEvent::Done { response } => return Ok(*response),
                _ => {}
            }
        }
    }
    .await;
    (shown, end)
}

pub async fn ask(client: &Client, stream: bool) -> Result<ChatResponse> {
    if stream { streamed(client, hello()).await.1 } else { client.generate(hello()).await }
}

pub async fn at_once(client: &Client, callers: usize) -> Vec<Result<ChatResponse>> {
    let call = |client: Client| async move { client.generate(hello()).await };
    JoinSet::from_iter(std::iter::repeat_n(client.clone(), callers).map(call)).join_all().await
}

#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Vec<CallEvent>>>);

impl Events {
    pub fn observer(&self) -> impl Fn(&CallEvent) + Send + Sync + use<> {
        let events = self.0.clone();
        move |event| events.lock().unwrap().push(event.clone())
    }

    pub fn take(&self) -> Vec<CallEvent> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    /// Each event's type, or for a wait its reason and for a breaker its state.
    pub fn take_names(&self) -> Vec<String> {
        let name = |event: CallEvent| {
            let json = serde_json::to_value(event).unwrap();
            ["reason", "state", "type"].iter().find_map(|key| json[key].as_str()).unwrap().to_owned()
        };
        self.take().into_iter().map(name).collect()
    }
}
