//! The first byte is the size of a delta, and says whether snapshots are held. The rest is the model's text.
#![no_main]

#[path = "../../crates/backstay/src/client/object/partial.rs"]
mod partial;

use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [size, text @ ..] = input else { return };
    let text: Vec<char> = String::from_utf8_lossy(text).chars().collect();
    let (mut reader, mut held) = (partial::PartialJson::default(), None);
    let mut deltas = text.chunks(usize::from(size / 2) + 1).peekable();
    while let Some(delta) = deltas.next() {
        reader.push(&String::from_iter(delta));
        let snapshot = reader.snapshot();
        if size % 2 == 0 || deltas.peek().is_none() {
            held = snapshot.or(held);
        }
    }
    if let (Ok(whole @ (Value::Object(_) | Value::Array(_))), Some(last)) =
        (serde_json::from_str(&String::from_iter(text)), held)
    {
        assert_eq!(*last, whole, "the last snapshot is not the value");
    }
});
