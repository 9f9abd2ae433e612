//! Each client, through its public API and on its default settings.

#[cfg(feature = "lean")]
mod aquaregia;
#[cfg(feature = "lean")]
mod async_openai;
#[cfg(feature = "backstay")]
mod backstay;
#[cfg(feature = "lean")]
mod floors;
#[cfg(feature = "rig-and-genai")]
mod genai;
#[cfg(feature = "rig-and-genai")]
mod rig;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
#[cfg(feature = "lean")]
use schemars_0 as schemars;
#[cfg(feature = "backstay")]
use schemars_1 as schemars;

use crate::data::*;

/// Each contestant's name, and the Cargo feature that builds it.
pub const ALL: [(&str, &str); 7] = [
    ("hyper", "lean"),
    ("reqwest", "lean"),
    ("backstay", "backstay"),
    ("aquaregia", "lean"),
    ("async-openai", "lean"),
    ("genai", "rig-and-genai"),
    ("rig", "rig-and-genai"),
];

/// `None` if it cannot take part in this workload.
pub fn new(name: &str, s: &'static Setup) -> Option<Box<dyn Contestant>> {
    match name {
        #[cfg(feature = "lean")]
        "hyper" | "reqwest" => Some(floors::new(s, name == "hyper")),
        #[cfg(feature = "backstay")]
        "backstay" => Some(backstay::new(s)),
        #[cfg(feature = "lean")]
        "aquaregia" => Some(aquaregia::new(s)),
        #[cfg(feature = "lean")]
        "async-openai" if !s.anthropic => Some(async_openai::new(s)),
        #[cfg(feature = "rig-and-genai")]
        "genai" => Some(genai::new(s)),
        #[cfg(feature = "rig-and-genai")]
        "rig" => Some(rig::new(s)),
        _ => None,
    }
}

pub type Fut<'a, T> = BoxFuture<'a, T>;
pub type Sink<'a> = &'a mut (dyn FnMut(usize) + Send);

/// One client, set up for one workload. `None` means that it has no such feature.
pub trait Contestant: Sync {
    /// Passes the length of each text delta (a floor: of each piece of the body) to `sink`.
    fn stream<'a>(&'a self, sink: Sink<'a>) -> Fut<'a, ()>;
    /// Sends the conversation, which the caller keeps. Returns the length of the answer.
    fn unary(&self) -> Fut<'_, usize>;
    /// Returns the number of model calls and the length of the answer.
    fn agent(&self) -> Fut<'_, (usize, usize)>;
    /// Returns the number of partial objects and the number of items in the final one.
    fn object(&self) -> Option<Fut<'_, (usize, usize)>> {
        None
    }
    /// Returns the number of floats and the last one.
    fn embed(&self, base64: bool) -> Option<Fut<'_, (usize, f32)>>;
}

pub struct Setup {
    #[cfg_attr(feature = "rig-and-genai", expect(dead_code))]
    pub workload: String,
    /// Always this benchmark's replay server on 127.0.0.1, without `/v1`.
    pub base: String,
    pub anthropic: bool,
    pub steps: usize,
    /// `(is_user, text)`
    pub conversation: Vec<(bool, String)>,
    pub inputs: Vec<String>,
    pub tool_result: String,
}

const TOOL_ABOUT: &str = "Read one page of the manual";

#[cfg(not(feature = "backstay"))]
fn tool_schema() -> serde_json::Value {
    serde_json::json!({"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]})
}

const EMBEDDER: &str = "text-embedding-3-small";

#[derive(serde::Deserialize)]
#[cfg_attr(not(feature = "rig-and-genai"), derive(schemars::JsonSchema))]
struct Page {
    #[expect(dead_code, reason = "parsing it is the work")]
    page: u32,
}

#[cfg(not(feature = "rig-and-genai"))]
#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct Report {
    title: String,
    items: Vec<Item>,
}

#[cfg(not(feature = "rig-and-genai"))]
#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct Item {
    id: u32,
    name: String,
    text: String,
}
