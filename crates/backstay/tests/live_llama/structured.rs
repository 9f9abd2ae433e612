use backstay::ChatRequest;
use backstay::client::ObjectEvent;
use futures_util::TryStreamExt;

use crate::{MODEL, chat_completions};

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Person {
    name: String,
    age: u32,
}

fn request() -> ChatRequest {
    let prompt = "Ada is 36 years old. Give her name and age as JSON.";
    ChatRequest::builder(MODEL).user(prompt).temperature(0.0).max_output_tokens(60).build().unwrap()
}

// Of llama.cpp's protocols, only Chat Completions enforces a schema.

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn an_object_fits_its_type() {
    let person = chat_completions().generate_object::<Person>(request()).await.unwrap().object;
    assert_eq!(person, Person { name: "Ada".into(), age: 36 });
}

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn a_streamed_object_grows_into_its_type() {
    let stream = chat_completions().stream_object::<Person>(request()).await.unwrap();
    let events: Vec<_> = stream.try_collect().await.unwrap();
    let is_half = |value: &serde_json::Value| value["name"] == "Ada" && value.get("age").is_none();
    assert!(events.iter().any(|event| matches!(event, ObjectEvent::Partial { value } if is_half(value))), "{events:?}");
    let Some(ObjectEvent::Done { object, .. }) = events.last() else { panic!("{events:?}") };
    assert_eq!(*object, Person { name: "Ada".into(), age: 36 });
}
