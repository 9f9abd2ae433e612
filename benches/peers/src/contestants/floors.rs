//! The floors: send a body rendered in advance, drain the response, parse nothing.
use super::*;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use serde_json::json;

enum Http {
    Hyper(Box<Client<HttpConnector, Full<Bytes>>>, hyper::Uri),
    Reqwest(reqwest::Client, reqwest::Url),
}

enum Body {
    Hyper(hyper::body::Incoming),
    Reqwest(reqwest::Body),
}

impl Http {
    fn new(s: &Setup, hyper: bool) -> Self {
        let url = format!("{}/v1/chat/completions", s.base);
        if !hyper {
            return Self::Reqwest(reqwest::Client::new(), url.parse().unwrap());
        }
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self::Hyper(
            Box::new(Client::builder(hyper_util::rt::TokioExecutor::new()).build(connector)),
            url.parse().unwrap(),
        )
    }

    async fn post(&self, body: Bytes) -> Body {
        match self {
            Self::Hyper(client, uri) => {
                let request = hyper::Request::post(uri.clone())
                    .header("authorization", "Bearer test")
                    .header("content-type", "application/json");
                let response = client.request(request.body(Full::new(body)).unwrap()).await.unwrap();
                assert!(response.status().is_success());
                Body::Hyper(response.into_body())
            }
            Self::Reqwest(client, url) => {
                let request = client.post(url.clone()).bearer_auth("test").header("content-type", "application/json");
                Body::Reqwest(request.body(body).send().await.unwrap().error_for_status().unwrap().into())
            }
        }
    }
}

impl Body {
    async fn next(&mut self) -> Option<Bytes> {
        let frame = match self {
            Self::Hyper(body) => body.frame().await?.unwrap(),
            Self::Reqwest(body) => body.frame().await?.unwrap(),
        };
        frame.into_data().ok()
    }
}

struct Floor {
    http: Http,
    /// One body per step.
    bodies: Vec<Bytes>,
}

pub fn new(s: &'static Setup, hyper: bool) -> Box<dyn Contestant> {
    let messages: Vec<_> = s.conversation.iter().map(|(_, text)| json!({"role": "user", "content": text})).collect();
    let mut body = match s.workload.as_str() {
        "embed" => json!({"model": MODEL, "input": s.inputs}),
        "embed64" => json!({"model": MODEL, "input": s.inputs, "encoding_format": "base64"}),
        _ => json!({"model": MODEL, "messages": messages}),
    }
    .to_string();
    // An agent's bodies are prefixes of one buffer: the server counts markers and does not parse.
    let mut ends = vec![body.len()];
    for i in 1..s.steps {
        let id = format!("call_{i:024}");
        let call = json!({"id": id, "type": "function", "function": {"name": "lookup", "arguments": "{\"page\":1}"}});
        body += &json!({"role": "assistant", "tool_calls": [call]}).to_string();
        body += &json!({"role": "tool", "tool_call_id": id, "content": s.tool_result}).to_string();
        ends.push(body.len());
    }
    let body = Bytes::from(body);
    Box::new(Floor { http: Http::new(s, hyper), bodies: ends.into_iter().map(|end| body.slice(..end)).collect() })
}

impl Floor {
    async fn drain(&self, step: usize, sink: Sink<'_>) {
        let mut body = self.http.post(self.bodies[step].clone()).await;
        while let Some(chunk) = body.next().await {
            sink(chunk.len());
        }
    }

    async fn size(&self, step: usize) -> usize {
        let mut size = 0;
        self.drain(step, &mut |n| size += n).await;
        size
    }
}

impl Contestant for Floor {
    fn stream<'a>(&'a self, sink: Sink<'a>) -> Fut<'a, ()> {
        Box::pin(self.drain(0, sink))
    }
    fn unary(&self) -> Fut<'_, usize> {
        Box::pin(self.size(0))
    }
    fn agent(&self) -> Fut<'_, (usize, usize)> {
        Box::pin(async {
            let mut last = 0;
            for step in 0..self.bodies.len() {
                last = self.size(step).await;
            }
            (self.bodies.len(), last)
        })
    }
    fn object(&self) -> Option<Fut<'_, (usize, usize)>> {
        Some(Box::pin(async { (0, self.size(0).await) }))
    }
    fn embed(&self, _: bool) -> Option<Fut<'_, (usize, f32)>> {
        Some(Box::pin(async { (self.size(0).await, 0.0) }))
    }
}
