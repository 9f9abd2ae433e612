//! aquaregia.

use super::*;
use ::aquaregia::providers::{anthropic, openai_compatible};
use ::aquaregia::{ChatRequest, Message, StreamEvent, embed::EmbedRequest, types::StreamObjectEvent};

struct Peer {
    s: &'static Setup,
    chat: openai_compatible::Client,
    anthropic: anthropic::Client,
    agent: ::aquaregia::Agent,
    request: ChatRequest,
}

pub fn new(s: &'static Setup) -> Box<dyn Contestant> {
    let patience = std::time::Duration::from_secs(600); // the default of 30 s covers a whole stream
    let chat =
        openai_compatible::Client::builder().base_url(&s.base).api_key("test").timeout(patience).build().unwrap();
    let anthropic = anthropic::Client::builder().base_url(&s.base).api_key("test").timeout(patience).build().unwrap();
    let tool = ::aquaregia::tool("lookup")
        .description(TOOL_ABOUT)
        .execute(move |_: Page| async move { s.tool_result.clone() });
    let agent = chat.agent(MODEL).tool(tool).max_steps(1000).build().unwrap();
    let messages =
        s.conversation.iter().map(|(user, t)| if *user { Message::user_text(t) } else { Message::assistant_text(t) });
    let request = ChatRequest::builder(if s.anthropic { CLAUDE } else { MODEL }).messages(messages).build().unwrap();
    Box::new(Peer { s, chat, anthropic, agent, request })
}

impl Contestant for Peer {
    fn stream<'a>(&'a self, sink: Sink<'a>) -> Fut<'a, ()> {
        Box::pin(async move {
            let request = self.request.clone();
            let mut stream =
                if self.s.anthropic { self.anthropic.stream(request).await } else { self.chat.stream(request).await }
                    .unwrap();
            while let Some(event) = stream.next().await {
                if let StreamEvent::TextDelta { text } = event.unwrap() {
                    sink(text.len());
                }
            }
        })
    }
    fn unary(&self) -> Fut<'_, usize> {
        Box::pin(async { self.chat.generate(self.request.clone()).await.unwrap().output_text.len() })
    }
    fn agent(&self) -> Fut<'_, (usize, usize)> {
        Box::pin(async {
            let out = self.agent.run(&self.s.conversation[0].1).await.unwrap();
            (out.steps as usize, out.output_text.len())
        })
    }
    fn object(&self) -> Option<Fut<'_, (usize, usize)>> {
        Some(Box::pin(async {
            let mut stream = self.chat.stream_object::<Report>(self.request.clone()).await.unwrap();
            let (mut partials, mut items) = (0, 0);
            while let Some(event) = stream.next().await {
                match event.unwrap() {
                    StreamObjectEvent::Partial { .. } => partials += 1,
                    StreamObjectEvent::Object { object } => items = object.items.len(),
                }
            }
            (partials, items)
        }))
    }
    fn embed(&self, base64: bool) -> Option<Fut<'_, (usize, f32)>> {
        (!base64).then(|| -> Fut<'_, _> {
            Box::pin(async {
                let v = self.chat.embed(EmbedRequest::new(EMBEDDER, self.s.inputs.clone())).await.unwrap().embeddings;
                (v.iter().map(Vec::len).sum(), v[VECTORS - 1][DIMENSIONS - 1])
            })
        })
    }
}
