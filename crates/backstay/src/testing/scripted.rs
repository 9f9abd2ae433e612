use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, StreamExt};

use super::Reply;
use super::reply::{Piece, ReplyEnd, arguments_text, pause};
use super::script::Script;
use crate::call::{
    Attempt, ChatRequest, ChatResponse, EmbedRequest, EmbedResponse, Provider, ProviderEvent, ProviderStream,
    StreamEvent,
};
use crate::client::{Client, ClientBuilder};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Content, Message, Origin, Part, Role, ToolCall, Usage};
use crate::policy::Config;

/// A [`Provider`] that answers from a script. It does no I/O, so it works on tokio's paused clock.
///
/// A request past the end of the script fails with `InvalidRequest`. When the model and its last client are dropped,
/// it panics if a reply was missing or is unused. Clones share the script.
#[derive(Clone)]
pub struct ScriptedModel {
    script: Arc<Script<ChatRequest>>,
    name: String,
    usd_per_million: Option<(f64, f64)>,
    max_embed_inputs: usize,
}

impl ScriptedModel {
    /// A model that gives these replies in order, one for each request.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with_script(Script::of(replies))
    }

    /// A model that makes each reply from its request. The texts of an embedding request come as user messages.
    pub fn from_fn(respond: impl Fn(&ChatRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_script(Script::from_fn(respond))
    }

    /// Sets the provider's name. Default: `scripted`.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Gives every model a price, in US dollars for a million tokens.
    pub fn priced(mut self, input: f64, output: f64) -> Self {
        self.usd_per_million = Some((input, output));
        self
    }

    /// Sets how many texts one embedding request may hold.
    pub fn embedding_at_most(mut self, inputs: usize) -> Self {
        self.max_embed_inputs = inputs;
        self
    }

    /// Does not check the script when it is dropped.
    pub fn allow_unused(self) -> Self {
        self.script.skip_check();
        self
    }

    /// Counts requests but does not keep them, for tests of load.
    pub fn without_recording(self) -> Self {
        self.script.stop_recording();
        self
    }

    /// A client on default settings, whatever the environment says.
    #[expect(clippy::expect_used, reason = "the defaults are valid")]
    pub fn client(&self) -> Client {
        self.builder().build().expect("default settings")
    }

    /// Starts a client that ignores the `BACKSTAY_*` variables.
    pub fn builder(&self) -> ClientBuilder<Self> {
        Client::builder(self.clone()).config(Config::default())
    }

    /// Adds a reply to the end of the script.
    pub fn push(&self, reply: Reply) {
        self.script.push(reply);
    }

    /// The requests so far, one for each attempt.
    pub fn requests(&self) -> Vec<ChatRequest> {
        self.script.requests()
    }

    /// How many requests there were.
    pub fn request_count(&self) -> usize {
        self.script.count()
    }

    /// Panics if a reply was missing or is unused.
    #[track_caller]
    pub fn assert_done(&self) {
        self.script.assert_done();
    }

    fn with_script(script: Script<ChatRequest>) -> Self {
        Self { script: Arc::new(script), name: "scripted".into(), usd_per_million: None, max_embed_inputs: usize::MAX }
    }

    /// Plays a reply up to its headers.
    async fn begin(&self, request: &ChatRequest) -> Result<Reply> {
        // An observer that holds a client would otherwise keep the script alive, and so unchecked.
        let reply = self.script.answer(ChatRequest { control: Default::default(), ..request.clone() });
        pause(reply.delay).await;
        match reply.ending {
            ReplyEnd::Refused(error) => Err(error),
            ReplyEnd::Hang => std::future::pending().await,
            _ => Ok(reply),
        }
    }

    async fn whole(&self, request: &ChatRequest) -> Result<Reply> {
        let reply = self.begin(request).await?;
        match reply.ending {
            ReplyEnd::Failed(error) => Err(error),
            ReplyEnd::Cut | ReplyEnd::Reset => Err(broken()),
            ReplyEnd::Garbled => Err(Error::new(ErrorCode::InvalidResponse, "the script garbled the response")),
            ReplyEnd::Stall | ReplyEnd::KeepAlives(_) => std::future::pending().await,
            _ => Ok(reply),
        }
    }

    fn response(&self, request: &ChatRequest, reply: &Reply) -> ChatResponse {
        let part = |piece: &Piece| match piece {
            Piece::Text(deltas) => Part::text(deltas.concat()),
            Piece::Reasoning(text) => Content::Reasoning(text.clone()).into(),
            Piece::ToolCall { id, name, arguments } => {
                ToolCall::new(id.clone().unwrap_or_default(), name, arguments.clone()).into()
            }
        };
        let origin = Origin { provider: self.name.clone(), model: request.model().to_owned() };
        let message = Message::new(Role::Assistant, reply.pieces.iter().map(part));
        let mut response = ChatResponse::new(origin, message, reply.finish_reason(), reply.usage);
        response.raw_finish_reason = serde_json::json!(response.finish_reason).as_str().map(String::from);
        response
    }
}

impl Provider for ScriptedModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn generate<'a>(&'a self, request: &'a ChatRequest, _: &'a Attempt) -> BoxFuture<'a, Result<ChatResponse>> {
        Box::pin(async move { Ok(self.response(request, &self.whole(request).await?)) })
    }

    fn stream<'a>(&'a self, request: &'a ChatRequest, _: &'a Attempt) -> BoxFuture<'a, Result<ProviderStream>> {
        Box::pin(async move {
            let reply = self.begin(request).await?;
            let usage = |usage: Usage| {
                (usage != Usage::default())
                    .then(|| Ok(ProviderEvent::Event(StreamEvent::Usage { usage: usage.into() })))
            };
            // As on real streams, the input is counted at the start and the output only at the end.
            let start = stream::iter(usage(Usage { input_tokens: reply.usage.input_tokens, ..Usage::default() }));
            let pace = reply.pace;
            let output = stream::iter(deltas(&reply)).then(move |delta| async move {
                pause(pace).await;
                Ok(ProviderEvent::Event(delta))
            });
            let end: ProviderStream = match reply.ending {
                ReplyEnd::Failed(error) => stream::iter([Err(error)]).boxed(),
                ReplyEnd::Cut => stream::empty().boxed(),
                ReplyEnd::Reset => stream::iter([Err(broken())]).boxed(),
                ReplyEnd::Garbled => {
                    stream::iter([Err(Error::new(ErrorCode::StreamProtocol, "the script garbled an event"))]).boxed()
                }
                ReplyEnd::Stall => stream::pending().boxed(),
                ReplyEnd::KeepAlives(every) => {
                    stream::repeat(every).then(tokio::time::sleep).map(|()| Ok(ProviderEvent::KeepAlive)).boxed()
                }
                ReplyEnd::Whole | ReplyEnd::Refused(_) | ReplyEnd::Hang => {
                    let done = StreamEvent::Done { response: self.response(request, &reply).into() };
                    stream::iter(usage(reply.usage).into_iter().chain([Ok(ProviderEvent::Event(done))])).boxed()
                }
            };
            Ok(start.chain(output).chain(end).boxed())
        })
    }

    fn embed<'a>(&'a self, request: &'a EmbedRequest, _: &'a Attempt) -> BoxFuture<'a, Result<EmbedResponse>> {
        Box::pin(async move {
            let texts = ChatRequest::builder(&request.model).messages(request.inputs.iter().map(Message::user));
            let reply = self.whole(&texts.build()?).await?;
            Ok(EmbedResponse::new(reply.embeddings, reply.usage))
        })
    }

    fn max_embed_inputs(&self) -> usize {
        self.max_embed_inputs
    }

    fn cost(&self, _: &str, usage: &Usage) -> Option<f64> {
        let (input, output) = self.usd_per_million?;
        let tokens = |count: Option<u64>| count.unwrap_or(0) as f64;
        Some((tokens(usage.input_tokens) * input + tokens(usage.output_tokens) * output) / 1e6)
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel").field("name", &self.name).finish_non_exhaustive()
    }
}

fn deltas(reply: &Reply) -> Vec<StreamEvent> {
    let (mut events, mut index) = (Vec::new(), 0);
    for piece in &reply.pieces {
        match piece {
            Piece::Text(deltas) => {
                events.extend(deltas.iter().map(|text| StreamEvent::TextDelta { text: text.clone() }))
            }
            Piece::Reasoning(text) => events.push(StreamEvent::ReasoningDelta { text: text.clone() }),
            Piece::ToolCall { name, arguments, .. } => {
                let (name, arguments) = (Some(name.clone()), arguments_text(arguments));
                events.push(StreamEvent::ToolCallDelta { index, name, arguments });
                index += 1;
            }
        }
    }
    events
}

fn broken() -> Error {
    Error::new(ErrorCode::Transport, "the script broke the connection")
}
