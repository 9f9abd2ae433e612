//! Inputs that vary, and are the same in every run.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use backstay::model::Role;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{ChatRequest, Client, Tool, tool};
use fastrand::Rng;
use serde_json::{Value, json};

/// Words of many lengths, some of which need escapes or are not ASCII. Each ends in a space.
pub fn words(seed: usize) -> impl Iterator<Item = String> {
    let mut random = Rng::with_seed(seed as u64);
    std::iter::repeat_with(move || {
        let word: String = (0..random.usize(1..10)).map(|_| random.lowercase()).collect();
        match random.u8(..20) {
            0 => format!("\"{word}\" "),
            1 => format!("{word}.\n "),
            2 => format!("{word}é日 "),
            _ => word + " ",
        }
    })
}

/// About `bytes` of words.
pub fn text(seed: usize, bytes: usize) -> String {
    words(seed).take(bytes * 2 / 13).collect()
}

/// A tool whose schema differs with `number`, and has the constraints that real ones have.
pub fn numbered_tool(number: usize) -> Tool {
    let line = json!({
        "type": "object",
        "properties": {
            "sku": {"type": "string", "minLength": 1},
            "count": {"type": "integer", "minimum": 0},
            "state": {"enum": ["new", "used"]},
        },
        "required": ["sku", "count"],
    });
    let properties = json!({
        "order": {"type": "integer", "description": text(number, 60)},
        "lines": {"type": "array", "items": line},
        format!("note_{number}"): {"type": "string"},
    });
    tool(format!("tool_{number}"))
        .description(text(number, 200))
        .raw_schema(json!({"type": "object", "properties": properties, "required": ["order"]}))
        .execute_raw(async |arguments: Value| Ok::<_, String>(arguments.get("order").cloned()))
}

/// A model that gives these replies in each run, and then answers. It needs no socket.
pub fn replying(replies: Vec<Reply>) -> Client {
    let next = AtomicUsize::new(0);
    let respond = move |request: &ChatRequest| {
        if request.messages().last().is_some_and(|last| last.role() == Role::User) {
            next.store(0, Relaxed);
        }
        replies.get(next.fetch_add(1, Relaxed)).cloned().unwrap_or_else(|| Reply::text("done"))
    };
    ScriptedModel::from_fn(respond).without_recording().client()
}
