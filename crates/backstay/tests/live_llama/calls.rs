use backstay::call::EmbedRequest;
use backstay::{ChatRequest, ChatResponse, Client, ErrorCode, FinishReason, StreamEvent};
use futures_util::TryStreamExt;

use crate::{MODEL, chat_completions, on_each_protocol};

fn ask(question: &str) -> ChatRequest {
    ChatRequest::builder(MODEL).user(question).temperature(0.0).max_output_tokens(40).build().unwrap()
}

fn assert_whole_answer(response: &ChatResponse) {
    assert!(response.output_text.contains("Paris"), "{response:?}");
    assert_eq!(response.finish_reason, FinishReason::Stop);
    // Most of the prompt comes from the server's cache, and must be counted all the same.
    assert!(response.usage.input_tokens > Some(20) && response.usage.output_tokens > Some(1), "{:?}", response.usage);
}

async fn a_call_answers(client: Client) {
    assert_whole_answer(&client.generate(ask("What is the capital of France?")).await.unwrap());
}
on_each_protocol!(a_call_answers);

async fn a_stream_adds_up_to_its_answer(client: Client) {
    let stream = client.stream(ask("What is the capital of France?")).await.unwrap();
    let events: Vec<StreamEvent> = stream.try_collect().await.unwrap();
    let Some(StreamEvent::Done { response }) = events.last() else { panic!("{events:?}") };
    let pieces: Vec<&str> = (events.iter())
        .filter_map(|event| if let StreamEvent::TextDelta { text } = event { Some(text.as_str()) } else { None })
        .collect();
    assert!(pieces.len() > 1, "{events:?}");
    assert_eq!(pieces.concat(), response.output_text);
    assert_whole_answer(response);
}
on_each_protocol!(a_stream_adds_up_to_its_answer);

async fn a_prompt_past_the_window_is_named(client: Client) {
    let error = client.generate(ask(&"river ".repeat(5000))).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::ContextLengthExceeded, "{error}");
}
on_each_protocol!(a_prompt_past_the_window_is_named);

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn embeddings_keep_their_order() {
    let request = EmbedRequest::new(MODEL, ["a river", "the tax code of 1986", "a river"]);
    let vectors = chat_completions().embed(request).await.unwrap().embeddings;
    assert_eq!(vectors.iter().map(Vec::len).collect::<Vec<_>>(), [2048; 3]);
    let likeness = |a: usize, b: usize| vectors[a].iter().zip(&vectors[b]).map(|(x, y)| x * y).sum::<f32>();
    assert!(likeness(0, 2) > 0.999 && likeness(0, 1) < 0.999, "{} {}", likeness(0, 2), likeness(0, 1));
}
