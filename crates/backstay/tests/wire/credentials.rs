use std::sync::atomic::{AtomicUsize, Ordering};

use backstay::ErrorCode;
use backstay::providers::by_name;
use serde_json::json;

use crate::server::{Server, hi, http};
use crate::{KEY, builder, hello};

#[tokio::test]
async fn a_key_never_follows_a_redirect() {
    let elsewhere = Server::always(hi()).await;
    for status in [301, 302, 303, 307, 308] {
        let server = Server::always(http(status, &format!("location: {}/\r\n", elsewhere.url), "")).await;
        let finished = || reqwest::Client::builder().tls_certs_only([]);
        for builder in [
            builder("google", &server),
            builder("google", &server).http_client(finished()),
            builder("anthropic", &server).http_client(finished().build().unwrap()),
        ] {
            assert_eq!(builder.build().unwrap().generate(hello()).await.unwrap_err().code, ErrorCode::Configuration);
        }
    }
    assert!(elsewhere.received().iter().all(|request| !request.head.contains(KEY) && request.body.is_null()));
    let built = reqwest::Client::builder().tls_certs_only([]).build().unwrap();
    for unsafe_mix in [builder("google", &elsewhere), builder("openai", &elsewhere).header("x-gateway-key", "k")] {
        assert!(unsafe_mix.http_client(built.clone()).build().unwrap_err().message.contains("reqwest::ClientBuilder"));
    }
}

#[tokio::test]
async fn secrets_are_removed_before_an_echo_is_cut() {
    let server = Server::start(|request| http(401, "", json!({"error": request.head.repeat(100)}))).await;
    let url = server.url.replace("//", "//ann:pass-0123456789@") + "?key=query-0123456789";
    let builder = builder("anthropic", &server).base_url(url).header("x-gateway-token", "gate-0123456789");
    let debugged = format!("{builder:?}");
    let client = builder.build().unwrap();
    let error = client.generate(hello()).await.unwrap_err();
    let head = &server.received()[0].head;
    assert!(head.starts_with("POST /v1/messages?key=query-0123456789 ") && head.contains("Basic YW5u"), "{head}");
    let logged = format!("{debugged} {client:?} {error} {error:?} {}", error.to_json());
    assert!(!["sk-t", "pass-", "query-", "gate-", "YW5u"].iter().any(|start| logged.contains(start)), "{logged}");
    assert!(error.raw_body.as_ref().unwrap().len() < 9000 && error.message.len() < 2200);
    assert!(error.message.contains("ANTHROPIC_API_KEY"), "{error}");
}

#[tokio::test]
async fn a_transport_error_names_only_the_origin() {
    let server = Server::always("not HTTP\r\n\r\n".into()).await;
    let url = server.url.replace("//", "//ann:pw1@") + "/v1?sig=s3";
    let error = builder("openai", &server).base_url(url).build().unwrap().generate(hello()).await.unwrap_err();
    let logged = format!("{error:?} {:?}", std::error::Error::source(&error));
    assert!(error.code == ErrorCode::Transport && error.message.contains(&server.url), "{error}");
    assert!(!logged.contains("pw1") && !logged.contains("sig="), "{logged}");
}

#[tokio::test]
async fn a_rotating_key_is_asked_for_each_attempt_and_kept_out_of_errors() {
    let server = Server::start(|request| http(503, "retry-after-ms: 1\r\n", &request.head)).await;
    let asked = AtomicUsize::new(0);
    let next = move || {
        std::future::ready(Ok::<_, std::io::Error>(format!("rotating-key-{}\n", asked.fetch_add(1, Ordering::Relaxed))))
    };
    let client = builder("openai", &server).api_key_provider(next).max_retries(1).build().unwrap();
    let error = client.generate(hello()).await.unwrap_err();
    for (attempt, request) in server.received().iter().enumerate() {
        assert!(request.head.contains(&format!("Bearer rotating-key-{attempt}\r\n")));
    }
    assert!(error.context.attempts.len() == 2 && !format!("{error:?}").contains("rotating-key"), "{error:?}");
}

#[test]
fn a_bad_setting_is_named_when_the_client_is_built() {
    let openai = || by_name("OpenAI").unwrap().api_key(KEY).base_url("http://127.0.0.1:1");
    for (builder, code, words) in [
        (openai().api_key_from_env("BACKSTAY_TEST_UNSET"), ErrorCode::AuthFailed, "set BACKSTAY_TEST_UNSET"),
        (openai().api_key(" "), ErrorCode::AuthFailed, "OPENAI_API_KEY"),
        (openai().api_key("two\nlines"), ErrorCode::AuthFailed, "line break"),
        (openai().base_url("localhost:8080"), ErrorCode::Configuration, "http://"),
        (openai().header("x-a", "b\r\nx-c: d"), ErrorCode::Configuration, "x-a"),
        (openai().root_certificates("not PEM"), ErrorCode::Configuration, "PEM"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.code == code && error.message.contains(words), "{error}");
    }
    assert!(by_name("opnai").unwrap_err().message.contains("openai, anthropic"));
}

#[tokio::test]
async fn a_short_key_is_kept_out_of_errors_unless_it_is_a_word() {
    for (key, shown) in [("sk-1234", "[redacted]"), ("ollama", "ollama")] {
        let server = Server::always(http(401, "", format!("no such key: {key}"))).await;
        let error = builder("vllm", &server).api_key(key).build().unwrap().generate(hello()).await.unwrap_err();
        assert_eq!(error.raw_body, Some(format!("no such key: {shown}")));
    }
}

#[tokio::test]
async fn a_gateways_headers_are_secret_only_if_they_can_hold_a_key() {
    for (name, shown) in [("api-key", "[redacted]"), ("config", "[redacted]"), ("trace-id", "customer-support")] {
        let server = Server::always(http(400, "", "customer-support")).await;
        let client = builder("vllm", &server).header(format!("x-portkey-{name}"), "customer-support").build().unwrap();
        assert_eq!(client.generate(hello()).await.unwrap_err().message, shown);
    }
}
