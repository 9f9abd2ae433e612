//! Against llama.cpp and a real model. `scripts/live/llama.sh` starts the server and runs these.
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod calls;
mod structured;
mod tools;

use backstay::Client;
use backstay::providers::{anthropic, openai, openai_compatible};

const MODEL: &str = "smollm2-1.7b";

fn origin() -> String {
    std::env::var("LOCAL_MODEL_URL").expect("run these through scripts/live/llama.sh")
}

// No retries, which could hide a reply that was misread.

fn chat_completions() -> Client {
    openai_compatible::Client::builder().base_url(origin() + "/v1").max_retries(0).build().unwrap().into()
}

fn responses() -> Client {
    openai::Client::builder().base_url(origin() + "/v1").api_key("none").max_retries(0).build().unwrap().into()
}

fn messages() -> Client {
    anthropic::Client::builder().base_url(origin()).api_key("none").max_retries(0).build().unwrap().into()
}

/// Makes a test of `check` for each protocol that llama.cpp serves.
macro_rules! on_each_protocol {
    ($check:ident) => {
        mod $check {
            crate::on_each_protocol!($check: chat_completions, responses, messages);
        }
    };
    ($check:ident: $($client:ident),+) => {$(
        #[tokio::test]
        #[ignore = "needs llama.cpp"]
        async fn $client() {
            super::$check(crate::$client()).await;
        }
    )+};
}
use on_each_protocol;
