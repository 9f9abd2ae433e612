use backstay::call::EmbedRequest;
use backstay::providers::{Price, names};
use backstay::{ChatRequest, ErrorCode, Usage};
use serde_json::json;

use crate::server::{Server, hi, http};
use crate::{KEY, builder, hello};

#[tokio::test]
async fn every_provider_posts_to_its_path_with_its_key() {
    for name in names() {
        let server = Server::always(hi()).await;
        let client = builder(name, &server).base_url(format!("{}/base/", server.url)).query_param("v", "1 2");
        let response = client.build().unwrap().generate(hello()).await.unwrap();
        assert_eq!(
            [&response.output_text, &response.answered_by.provider, &response.request_id.unwrap()],
            ["Hi", name, "req_1"]
        );
        let (path, header) = match name {
            "openai" => ("responses", "authorization: Bearer"),
            "anthropic" => ("v1/messages", "x-api-key:"),
            "google" => ("models/model:generateContent", "x-goog-api-key:"),
            "azure" => ("chat/completions", "api-key:"),
            _ => ("chat/completions", "authorization: Bearer"),
        };
        let head = &server.received()[0].head;
        assert!(
            head.starts_with(&format!("POST /base/{path}?v=1+2 ")) && head.contains(&format!("\n{header} {KEY}\r")),
            "{head}"
        );
    }
}

#[tokio::test]
async fn cost_comes_from_the_server_the_caller_or_the_list() {
    let server = Server::always(hi()).await;
    let cost = async |builder: backstay::providers::Builder, model| {
        let response = builder.build().unwrap().generate(ChatRequest::from_prompt(model, "q")).await.unwrap();
        response.usage.cost_usd.map(|dollars| (dollars * 1e6).round())
    };
    assert_eq!(cost(builder("openai", &server), "gpt-4o-mini").await, Some(210.0));
    assert_eq!(cost(builder("xai", &server), "grok-3").await.map(|cost| cost > 0.0), Some(true));
    assert_eq!(cost(builder("openai", &server), "no-such-model").await, None);
    assert_eq!(cost(builder("openrouter", &server), "any").await, Some(250_000.0));
    assert_eq!(cost(builder("vllm", &server), "gpt-4o-mini").await, None);
    assert_eq!(cost(builder("vllm", &server).price("mine", Price::per_million(2.0, 10.0)), "mine").await, Some(3000.0));

    // This model's rate doubles for a prompt above 200,000 tokens.
    let google = builder("google", &server).build().unwrap().provider();
    let rate = |tokens: u32| google.cost("gemini-2.5-pro", &Usage::new(tokens.into(), 0)).unwrap() / f64::from(tokens);
    assert_eq!((rate(400_000) / rate(1000)).round(), 2.0);
}

#[tokio::test]
async fn embeddings_are_split_to_the_providers_limit_or_refused_before_any_request() {
    let server = Server::start(|request| {
        let vector = |one: &serde_json::Value| json!({"values": [one["content"]["parts"][0]["text"].as_str().unwrap().parse::<u8>().unwrap()]});
        http(200, "", json!({"embeddings": request.body["requests"].as_array().unwrap().iter().map(vector).collect::<Vec<_>>()}))
    })
    .await;
    let request = EmbedRequest::new("model", (0..150).map(|number| number.to_string()));
    let refused = builder("anthropic", &server).build().unwrap().embed(request.clone()).await.unwrap_err();
    assert_eq!((refused.code, server.received().len()), (ErrorCode::UnsupportedOperation, 0));
    let response = builder("google", &server).build().unwrap().embed(request).await.unwrap();
    assert_eq!(response.embeddings.concat(), (0..150_u8).map(f32::from).collect::<Vec<_>>());
    assert_eq!(server.received().len(), 2);
}

#[tokio::test]
async fn thinking_that_an_edit_made_stale_is_dropped() {
    let server = Server::start(|request| match request.body.to_string().contains("signature") {
        true => http(400, "", json!({"error": {"message": "this block is bound to a different conversation"}})),
        false => {
            let content =
                json!([{"type": "thinking", "thinking": "", "signature": "s"}, {"type": "text", "text": "Hi"}]);
            http(200, "", json!({"content": content, "stop_reason": "end_turn"}))
        }
    })
    .await;
    let client = builder("anthropic", &server).build().unwrap();
    let first = client.generate(hello()).await.unwrap();
    let edited = ChatRequest::builder("model").user("Edited").message(first.message).user("More").build().unwrap();
    assert_eq!(client.generate(edited).await.unwrap().output_text, "Hi");
    assert_eq!(server.received()[2].body["messages"][1]["content"], json!([{"type": "text", "text": "Hi"}]));
}

#[tokio::test]
async fn azure_speaks_responses_where_its_url_has_them() {
    for (base, path) in [("openai/v1", "responses"), ("openai/deployments/mine", "chat/completions")] {
        let server = Server::always(hi()).await;
        let client = builder("azure", &server).base_url(format!("{}/{base}", server.url)).build().unwrap();
        assert_eq!(client.generate(hello()).await.unwrap().output_text, "Hi");
        assert!(server.received()[0].head.starts_with(&format!("POST /{base}/{path} ")));
    }
}

#[tokio::test]
async fn openrouter_with_a_key_of_ones_own_is_not_free() {
    for (own_key, cost) in [(true, 0.75), (false, 0.25)] {
        let details = serde_json::json!({"upstream_inference_cost": 0.5});
        let usage = serde_json::json!({"prompt_tokens": 9, "cost": 0.25, "is_byok": own_key, "cost_details": details});
        let reply =
            serde_json::json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage});
        let server = Server::always(crate::server::http(200, "", reply)).await;
        let response = builder("openrouter", &server).build().unwrap().generate(hello()).await.unwrap();
        assert_eq!(response.usage.cost_usd, Some(cost));
    }
}

#[tokio::test]
async fn a_blank_body_or_a_call_that_the_server_could_not_parse_is_asked_again() {
    let unparsed = crate::server::http(400, "", r#"{"error": {"code": "tool_use_failed"}}"#);
    for failure in [crate::server::http(200, "", "\n\n\n"), unparsed] {
        let answers = std::sync::Mutex::new(vec![hi(), failure]);
        let server = Server::start(move |_| answers.lock().unwrap().pop().unwrap()).await;
        let client = builder("groq", &server).max_retries(1).build().unwrap();
        assert_eq!(client.generate(hello()).await.unwrap().output_text, "Hi");
    }
}
