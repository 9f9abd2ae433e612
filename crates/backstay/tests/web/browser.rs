//! Reads server-sent events as a browser does.

use std::sync::LazyLock;

use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::app::PATIENCE;

/// Making a client reads the system's certificates. Its connections are not kept, as each test has its own runtime.
pub static HTTP: LazyLock<reqwest::Client> =
    LazyLock::new(|| reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());

pub fn get(url: String, user: &str) -> RequestBuilder {
    HTTP.get(url).header("x-user", user)
}

pub async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.timeout(PATIENCE).send().await.unwrap();
    (response.status().as_u16(), serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default())
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// A draft has none.
    pub id: Option<String>,
    pub data: Value,
}

pub struct Browser {
    response: Response,
    unread: Vec<u8>,
}

impl Browser {
    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.timeout(PATIENCE).send().await.unwrap();
        assert_eq!(response.status(), 200, "{:?}", response.text().await);
        Self { response, unread: Vec::new() }
    }

    pub async fn block(&mut self) -> Option<String> {
        let mut searched = 0;
        loop {
            if let Some(end) = memchr::memmem::find(&self.unread[searched..], b"\n\n") {
                return Some(String::from_utf8(self.unread.drain(..searched + end + 2).collect()).unwrap());
            }
            searched = self.unread.len().saturating_sub(1);
            self.unread.extend(self.response.chunk().await.unwrap()?);
        }
    }

    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let block = self.block().await?;
            let field = |name| block.lines().find_map(|line| line.strip_prefix(name));
            if let Some(data) = field("data: ").filter(|&data| data != "[DONE]") {
                return Some(Event { id: field("id: ").map(str::to_owned), data: serde_json::from_str(data).unwrap() });
            }
        }
    }

    /// The events up to and with the first of this type.
    pub async fn until(&mut self, kind: &str) -> Vec<Event> {
        let mut events = Vec::new();
        while events.last().is_none_or(|event: &Event| event.data["type"] != kind) {
            let Some(event) = self.next().await else { panic!("no {kind} in {events:#?}") };
            events.push(event);
        }
        events
    }

    pub async fn rest(mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

pub fn committed(events: Vec<Event>) -> Vec<Event> {
    events.into_iter().filter(|event| event.id.is_some()).collect()
}

pub fn types(events: &[Event]) -> String {
    events.iter().map(|event| event.data["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}
