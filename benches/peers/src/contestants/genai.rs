//! genai, which has no agent loop: it is written here.

use super::*;
use ::genai::chat::{ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, Tool, ToolResponse};
use ::genai::resolver::{AuthData, Endpoint};
use ::genai::{ModelIden, ServiceTarget, adapter::AdapterKind};

struct Peer {
    s: &'static Setup,
    client: ::genai::Client,
    target: ServiceTarget,
    request: ChatRequest,
}

pub fn new(s: &'static Setup) -> Box<dyn Contestant> {
    let target = ServiceTarget {
        endpoint: Endpoint::from_owned(format!("{}/v1/", s.base)),
        auth: AuthData::Key("test".into()),
        model: match s.anthropic {
            true => ModelIden::new(AdapterKind::Anthropic, CLAUDE),
            false => ModelIden::new(AdapterKind::OpenAI, MODEL),
        },
    };
    let messages =
        s.conversation.iter().map(|(user, t)| if *user { ChatMessage::user(t) } else { ChatMessage::assistant(t) });
    let client =
        ::genai::Client::builder().with_chat_options(ChatOptions::default().with_capture_usage(true)).build().unwrap();
    Box::new(Peer { s, client, target, request: ChatRequest::new(messages.collect()) })
}

impl Contestant for Peer {
    fn stream<'a>(&'a self, sink: Sink<'a>) -> Fut<'a, ()> {
        Box::pin(async move {
            let mut stream =
                self.client.exec_chat_stream(self.target.clone(), self.request.clone(), None).await.unwrap().stream;
            while let Some(event) = stream.next().await {
                if let ChatStreamEvent::Chunk(chunk) = event.unwrap() {
                    sink(chunk.content.len());
                }
            }
        })
    }
    fn unary(&self) -> Fut<'_, usize> {
        Box::pin(async {
            self.client
                .exec_chat(self.target.clone(), self.request.clone(), None)
                .await
                .unwrap()
                .first_text()
                .unwrap()
                .len()
        })
    }
    fn agent(&self) -> Fut<'_, (usize, usize)> {
        Box::pin(async {
            let tool = Tool::new("lookup").with_description(TOOL_ABOUT).with_schema(tool_schema());
            let (mut request, mut steps) = (self.request.clone().append_tool(tool), 0);
            loop {
                steps += 1;
                let r = self.client.exec_chat(self.target.clone(), request.clone(), None).await.unwrap();
                if r.tool_calls().is_empty() {
                    return (steps, r.first_text().unwrap().len());
                }
                let calls = r.into_tool_calls();
                let _: Page = serde::Deserialize::deserialize(&calls[0].fn_arguments).unwrap();
                let result = ToolResponse::new(&calls[0].call_id, &self.s.tool_result);
                request = request.append_message(calls).append_message(result);
            }
        })
    }
    fn embed(&self, base64: bool) -> Option<Fut<'_, (usize, f32)>> {
        (!base64).then(|| -> Fut<'_, _> {
            Box::pin(async {
                let v =
                    self.client.embed_batch(self.target.clone(), self.s.inputs.clone(), None).await.unwrap().embeddings;
                (v.iter().map(|e| e.vector.len()).sum(), v[VECTORS - 1].vector[DIMENSIONS - 1])
            })
        })
    }
}
