use backstay::ErrorCode;
use backstay::call::EmbedRequest;
use backstay::testing::{Loopback, Reply, ScriptedModel};

fn vectors(numbers: &[f32]) -> Reply {
    Reply::embeddings(numbers.iter().map(|&number| vec![number]))
}

#[tokio::test(start_paused = true)]
async fn texts_are_split_in_order_and_each_part_has_its_own_retries() {
    let parts = [vectors(&[1.0, 2.0]), vectors(&[3.0, 4.0]), vectors(&[5.0])];
    let model = ScriptedModel::new(parts.into_iter().flat_map(|part| [Reply::status(500), part])).embedding_at_most(2);
    let response = model.client().embed(EmbedRequest::new("model", ["a", "b", "c", "d", "e"])).await.unwrap();
    assert_eq!((response.embeddings.concat(), response.usage.input_tokens), (vec![1.0, 2.0, 3.0, 4.0, 5.0], Some(30)));
    let texts = |request: &backstay::ChatRequest| request.messages().iter().map(|text| text.text()).collect();
    assert_eq!(model.requests().iter().map(texts).collect::<Vec<String>>(), ["ab", "ab", "cd", "cd", "e", "e"]);
}

#[tokio::test]
async fn a_wrong_count_or_length_is_an_error() {
    for reply in [vectors(&[1.0]), Reply::embeddings([vec![1.0], vec![1.0, 2.0]]), Reply::embeddings([vec![], vec![]])]
    {
        let error = ScriptedModel::new([reply]).client().embed(EmbedRequest::new("model", ["a", "b"])).await;
        assert_eq!(error.unwrap_err().code, ErrorCode::InvalidResponse);
    }
}

#[tokio::test]
async fn embeddings_never_fall_back_and_an_empty_text_is_named() {
    let builder = ScriptedModel::new([Reply::status(402)]).builder();
    let client = builder.fallback(ScriptedModel::new([]).client(), "other").build().unwrap();
    assert_eq!(client.embed(EmbedRequest::new("model", ["a"])).await.unwrap_err().code, ErrorCode::QuotaExceeded);
    assert!(client.embed(EmbedRequest::new("model", ["a", ""])).await.unwrap_err().message.contains("index 1"));
}

#[tokio::test]
async fn vectors_cross_the_socket() {
    for provider in ["openai", "openai-compatible", "google"] {
        let server = Loopback::start([vectors(&[0.5, -2.0])]).await;
        let response = server.builder(provider).build().unwrap().embed(EmbedRequest::new("model", ["a", "b"])).await;
        assert_eq!(response.unwrap().embeddings, [[0.5], [-2.0]], "{provider}");
    }
}
