//! backstay, with every time-out, retry, limit and check as it is by default.

use ::backstay::call::EmbedRequest;
use ::backstay::client::ObjectEvent;
use ::backstay::{Agent, ChatRequest, Client, Message, StreamEvent, providers, tool};

use super::*;

/// Of a real key's length, so that it is searched for in all output. A placeholder would not be.
const KEY: &str = "sk-bench-4f9c2a7e1b8d3056c9e2a4f7b1d80365c9e2a4f7";

struct Backstay {
    s: &'static Setup,
    client: Client,
    agent: Agent,
    request: ChatRequest,
}

pub fn new(s: &'static Setup) -> Box<dyn Contestant> {
    let (provider, path) = if s.anthropic { ("anthropic", "") } else { ("openai-compatible", "/v1") };
    let client =
        providers::by_name(provider).unwrap().base_url(format!("{}{path}", s.base)).api_key(KEY).build().unwrap();
    let lookup = tool("lookup").description(TOOL_ABOUT).execute(move |_: Page| async move { s.tool_result.clone() });
    let agent = client.agent(MODEL).tool(lookup).max_steps(1000).build().unwrap();
    Box::new(Backstay { s, client, agent, request: request(s) })
}

fn request(s: &Setup) -> ChatRequest {
    let message = |(user, text): &(bool, String)| if *user { Message::user(text) } else { Message::assistant(text) };
    let model = if s.anthropic { CLAUDE } else { MODEL };
    ChatRequest::builder(model).messages(s.conversation.iter().map(message)).build().unwrap()
}

impl Contestant for Backstay {
    fn stream<'a>(&'a self, sink: Sink<'a>) -> Fut<'a, ()> {
        Box::pin(async move {
            let mut stream = self.client.stream(self.request.clone()).await.unwrap();
            while let Some(event) = StreamExt::next(&mut stream).await {
                if let StreamEvent::TextDelta { text } = event.unwrap() {
                    sink(text.len());
                }
            }
        })
    }

    /// A clone shares its messages and their encoding, so `fresh` makes new ones. The others' clones are deep anyway.
    fn unary(&self) -> Fut<'_, usize> {
        let request = if self.s.workload == "fresh" { request(self.s) } else { self.request.clone() };
        Box::pin(async { self.client.generate(request).await.unwrap().output_text.len() })
    }

    fn agent(&self) -> Fut<'_, (usize, usize)> {
        Box::pin(async {
            let run = self.agent.run(&self.s.conversation[0].1).await.unwrap();
            (run.steps as usize, run.output_text.len())
        })
    }

    fn object(&self) -> Option<Fut<'_, (usize, usize)>> {
        Some(Box::pin(async {
            let mut stream = self.client.stream_object::<Report>(self.request.clone()).await.unwrap();
            let (mut partials, mut items) = (0, 0);
            while let Some(event) = stream.next().await {
                match event.unwrap() {
                    ObjectEvent::Partial { .. } => partials += 1,
                    ObjectEvent::Done { object, .. } => items = object.items.len(),
                    _ => {}
                }
            }
            (partials, items)
        }))
    }

    /// It asks for Base64 by itself.
    fn embed(&self, _: bool) -> Option<Fut<'_, (usize, f32)>> {
        Some(Box::pin(async {
            let vectors =
                self.client.embed(EmbedRequest::new(EMBEDDER, self.s.inputs.clone())).await.unwrap().embeddings;
            (vectors.iter().map(Vec::len).sum(), vectors[VECTORS - 1][DIMENSIONS - 1])
        }))
    }
}
