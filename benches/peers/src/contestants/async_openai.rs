//! async-openai, which has no agent loop: a bare one is written here.

use super::*;
use ::async_openai::types::chat::*;
use ::async_openai::types::embeddings::{CreateEmbeddingRequestArgs, EncodingFormat};
use ::async_openai::{Client, config::OpenAIConfig};

struct Peer {
    s: &'static Setup,
    client: Client<OpenAIConfig>,
    request: CreateChatCompletionRequest,
}

pub fn new(s: &'static Setup) -> Box<dyn Contestant> {
    let client = Client::with_config(OpenAIConfig::new().with_api_base(format!("{}/v1", s.base)).with_api_key("test"));
    let message = |(user, text): &(bool, String)| -> ChatCompletionRequestMessage {
        match user {
            true => ChatCompletionRequestUserMessage::from(text.as_str()).into(),
            false => ChatCompletionRequestAssistantMessage::from(text.as_str()).into(),
        }
    };
    let messages: Vec<_> = s.conversation.iter().map(message).collect();
    let request = CreateChatCompletionRequestArgs::default().model(MODEL).messages(messages).build().unwrap();
    Box::new(Peer { s, client, request })
}

impl Contestant for Peer {
    fn stream<'a>(&'a self, sink: Sink<'a>) -> Fut<'a, ()> {
        Box::pin(async move {
            let mut stream = self.client.chat().create_stream(self.request.clone()).await.unwrap();
            while let Some(chunk) = stream.next().await {
                for choice in chunk.unwrap().choices {
                    sink(choice.delta.content.map_or(0, |text| text.len()));
                }
            }
        })
    }
    fn unary(&self) -> Fut<'_, usize> {
        Box::pin(async {
            self.client.chat().create(self.request.clone()).await.unwrap().choices[0]
                .message
                .content
                .as_ref()
                .unwrap()
                .len()
        })
    }
    fn agent(&self) -> Fut<'_, (usize, usize)> {
        Box::pin(async {
            let (mut request, mut steps) = (self.request.clone(), 0);
            let function = FunctionObjectArgs::default()
                .name("lookup")
                .description(TOOL_ABOUT)
                .parameters(tool_schema())
                .build()
                .unwrap();
            request.tools = Some(vec![ChatCompletionTools::Function(ChatCompletionTool { function })]);
            loop {
                steps += 1;
                let message = self.client.chat().create(request.clone()).await.unwrap().choices.remove(0).message;
                let Some(calls) = message.tool_calls else { return (steps, message.content.unwrap().len()) };
                let ChatCompletionMessageToolCalls::Function(call) = &calls[0] else { panic!("not a function call") };
                let _: Page = serde_json::from_str(&call.function.arguments).unwrap();
                let result = ChatCompletionRequestToolMessage {
                    content: self.s.tool_result.clone().into(),
                    tool_call_id: call.id.clone(),
                };
                let asked = ChatCompletionRequestAssistantMessage { tool_calls: Some(calls), ..Default::default() };
                request.messages.extend([asked.into(), result.into()]);
            }
        })
    }
    fn embed(&self, base64: bool) -> Option<Fut<'_, (usize, f32)>> {
        Some(Box::pin(async move {
            let mut request =
                CreateEmbeddingRequestArgs::default().model(EMBEDDER).input(self.s.inputs.clone()).build().unwrap();
            let v: Vec<Vec<f32>> = if base64 {
                request.encoding_format = Some(EncodingFormat::Base64);
                self.client
                    .embeddings()
                    .create_base64(request)
                    .await
                    .unwrap()
                    .data
                    .into_iter()
                    .map(|e| e.embedding.into())
                    .collect()
            } else {
                self.client.embeddings().create(request).await.unwrap().data.into_iter().map(|e| e.embedding).collect()
            };
            (v.iter().map(Vec::len).sum(), v[VECTORS - 1][DIMENSIONS - 1])
        }))
    }
}
