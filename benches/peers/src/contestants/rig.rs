//! rig.

use super::*;
use ::rig::completion::{CompletionRequest, Message};
use ::rig::providers::{anthropic::wire::AnthropicConfig, openai::OpenAIConfig};
use ::rig::streaming::{Item, StreamEvent, parse_partial_arguments};
use ::rig::{DynModel, operation};

struct Lookup(&'static Setup);

impl ::rig::core::tool::PortableTool for Lookup {
    const NAME: &'static str = "lookup";
    type Args = Page;
    type Output = String;
    type Error = std::convert::Infallible;
    fn description(&self) -> String {
        TOOL_ABOUT.into()
    }
    fn parameters(&self) -> serde_json::Value {
        tool_schema()
    }
    async fn call(&self, _: Page) -> Result<String, Self::Error> {
        Ok(self.0.tool_result.clone())
    }
}

struct Peer {
    s: &'static Setup,
    model: DynModel<operation::Completion>,
    embedder: DynModel<operation::Embedding>,
    agent: ::rig::Agent,
    request: CompletionRequest,
}

pub fn new(s: &'static Setup) -> Box<dyn Contestant> {
    let openai = OpenAIConfig::new("test").with_base_url(format!("{}/v1", s.base)).client();
    let model = match s.anthropic {
        true => AnthropicConfig::new("test").with_base_url(&s.base).client().completion(CLAUDE).erase(),
        false => openai.chat(MODEL).erase(),
    };
    let agent = ::rig::AgentBuilder::new(model.clone()).tool(Lookup(s)).default_max_turns(1000).build();
    let messages: Vec<_> =
        s.conversation.iter().map(|(user, t)| if *user { Message::user(t) } else { Message::assistant(t) }).collect();
    Box::new(Peer { s, model, embedder: openai.embedding(EMBEDDER, None).erase(), agent, request: messages.into() })
}

impl Contestant for Peer {
    fn stream<'a>(&'a self, sink: Sink<'a>) -> Fut<'a, ()> {
        Box::pin(async move {
            let mut stream = self.model.stream(self.request.clone()).unwrap();
            while let Some(item) = stream.next().await {
                if let Item::Event(StreamEvent::Text { text, .. }) = item.unwrap() {
                    sink(text.len());
                }
            }
        })
    }
    fn unary(&self) -> Fut<'_, usize> {
        Box::pin(async { self.model.call(self.request.clone()).await.unwrap().text().len() })
    }
    fn agent(&self) -> Fut<'_, (usize, usize)> {
        Box::pin(async {
            let out = self.agent.prompt(self.s.conversation[0].1.as_str()).await.unwrap();
            (out.requests(), out.output().len())
        })
    }
    /// rig has no object stream, only a partial parser. It is called as often as aquaregia calls its own.
    fn object(&self) -> Option<Fut<'_, (usize, usize)>> {
        Some(Box::pin(async {
            let mut stream = self.model.stream(self.request.clone()).unwrap();
            let (mut buffer, mut parsed, mut partials) = (String::new(), 0, 0);
            while let Some(item) = stream.next().await {
                if let Item::Event(StreamEvent::Text { text, .. }) = item.unwrap() {
                    buffer += &text;
                    if buffer.len() - parsed >= 8 {
                        parsed = buffer.len();
                        partials += !parse_partial_arguments(&buffer).is_empty() as usize;
                    }
                }
            }
            (partials, parse_partial_arguments(&buffer)["items"].as_array().unwrap().len())
        }))
    }
    fn embed(&self, base64: bool) -> Option<Fut<'_, (usize, f32)>> {
        (!base64).then(|| -> Fut<'_, _> {
            Box::pin(async {
                let v = self.embedder.call(self.s.inputs.clone()).await.unwrap().embeddings;
                (v.iter().map(|e| e.vec.len()).sum(), v[VECTORS - 1].vec[DIMENSIONS - 1] as f32)
            })
        })
    }
}
