//! Reads JSON while it is still being written. It depends on nothing else in the crate, so that it can be fuzzed alone.

use std::sync::Arc;

use serde_json::{Map, Value};

/// The value so far of a JSON object or array that arrives in pieces.
///
/// Each byte is read once, and only when a snapshot is asked for. A snapshot is the reader's own tree, which it takes
/// back and extends, so nothing is copied unless the last snapshot is still held. It is for show and does not check
/// the syntax: text before the value is skipped, and text that makes no sense ends the snapshots.
#[derive(Debug, Default)]
pub(crate) struct PartialJson {
    unread: String,
    /// The containers that are not closed yet, outermost first.
    open: Vec<Container>,
    /// The key or value that is being read.
    string: Option<String>,
    /// The last snapshot, which holds the contents of `open` and `string` until more is read.
    lent: Option<Arc<Value>>,
    closed: Option<Value>,
    changed: bool,
    stopped: bool,
}

#[derive(Debug)]
struct Container {
    value: Value,
    /// In an object, the key whose value comes next.
    key: Option<String>,
    wants_key: bool,
}

impl PartialJson {
    /// As deep as `serde_json` reads.
    const DEEPEST: usize = 127;
    const LONGEST_NUMBER: usize = 400;

    pub(crate) fn push(&mut self, text: &str) {
        if !self.stopped {
            self.unread.push_str(text);
        }
    }

    /// The value so far, if it has grown since the last snapshot. A number appears only once it is whole.
    pub(crate) fn snapshot(&mut self) -> Option<Arc<Value>> {
        if self.unread.is_empty() {
            return None;
        }
        self.take_back();
        let mut unread = std::mem::take(&mut self.unread);
        let mut rest = unread.as_str();
        while let Some(after) = self.step(rest) {
            rest = after;
        }
        if !self.stopped {
            unread.drain(..unread.len() - rest.len());
            self.unread = unread;
        }
        self.lent = self.closed.take().or_else(|| self.assemble()).map(Arc::new);
        self.lent.clone().filter(|_| std::mem::take(&mut self.changed))
    }

    /// Reads a token or a run of a string, and gives the text after it; or `None` if it needs more.
    fn step<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        if self.stopped {
            return None;
        }
        if self.string.is_some() {
            return self.read_string(text);
        }
        let mut characters = text.chars();
        match characters.next()? {
            '{' => self.begin(Value::Object(Map::new())),
            '[' => self.begin(Value::Array(Vec::new())),
            _ if self.open.is_empty() => {}
            ' ' | '\t' | '\r' | '\n' | ',' | ':' => {}
            '}' | ']' => {
                let container = self.open.pop()?;
                self.complete(container.value);
            }
            '"' => {
                self.string = Some(String::new());
                self.changed |= !self.wants_key();
            }
            _ => return self.read_scalar(text),
        }
        Some(characters.as_str())
    }

    fn begin(&mut self, value: Value) {
        self.stopped = self.wants_key() || self.open.len() >= Self::DEEPEST;
        if !self.stopped {
            self.open.push(Container { wants_key: value.is_object(), key: None, value });
            self.changed = true;
        }
    }

    fn complete(&mut self, value: Value) {
        let Some(parent) = self.open.last_mut() else {
            (self.closed, self.stopped) = (Some(value), true);
            return;
        };
        attach(&mut parent.value, parent.key.take(), value);
        parent.wants_key = parent.value.is_object();
    }

    fn read_scalar<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let Some(end) = text.find([',', '}', ']', ' ', '\t', '\r', '\n']) else {
            self.stopped = text.len() > Self::LONGEST_NUMBER;
            return None;
        };
        let (token, rest) = text.split_at_checked(end)?;
        match serde_json::from_str(token) {
            Ok(value) if !self.wants_key() => self.complete(value),
            _ => self.stopped = true,
        }
        self.changed |= !self.stopped;
        Some(rest)
    }

    fn read_string<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let is_key = self.wants_key();
        let string = self.string.as_mut()?;
        let length = match text.as_bytes() {
            [] => return None,
            [b'"', ..] => {
                let string = self.string.take()?;
                match self.open.last_mut().filter(|_| is_key) {
                    Some(object) => (object.key, object.wants_key) = (Some(string), false),
                    None => self.complete(Value::String(string)),
                }
                return text.get(1..);
            }
            // The first half of a surrogate pair means nothing without the second.
            [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            bytes => memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len()),
        };
        if text.len() < length {
            return None;
        }
        match text.get(..length) {
            Some(plain) if !plain.starts_with('\\') => string.push_str(plain),
            escape => match serde_json::from_str::<char>(&format!("\"{}\"", escape.unwrap_or_default())) {
                Ok(character) => string.push(character),
                Err(_) => self.stopped = true,
            },
        }
        self.changed |= !is_key && !self.stopped;
        text.get(length..)
    }

    fn wants_key(&self) -> bool {
        self.open.last().is_some_and(|container| container.wants_key)
    }

    /// Moves each open container, and the open string if it is a value, into its parent.
    fn assemble(&mut self) -> Option<Value> {
        let is_value = !self.wants_key();
        let string = self.string.as_mut().filter(|_| is_value).map(|text| Value::String(std::mem::take(text)));
        self.open.iter_mut().rev().fold(string, |child, container| {
            let mut value = container.value.take();
            if let Some(child) = child {
                attach(&mut value, container.key.clone(), child);
            }
            Some(value)
        })
    }

    /// Undoes `assemble`.
    fn take_back(&mut self) {
        let has_string = self.string.is_some() && !self.wants_key();
        let parents = self.open.len().saturating_sub(usize::from(!has_string));
        let mut next = self.lent.take().map(Arc::unwrap_or_clone);
        for (depth, container) in self.open.iter_mut().enumerate() {
            container.value = next.take().unwrap_or_default();
            next = match (&mut container.value, &container.key) {
                _ if depth >= parents => None,
                (Value::Object(fields), Some(key)) => fields.get_mut(key).map(Value::take),
                (value, _) => value.as_array_mut().and_then(Vec::pop),
            };
        }
        if let Some(Value::String(text)) = next {
            self.string = Some(text);
        }
    }
}

fn attach(parent: &mut Value, key: Option<String>, child: Value) {
    match (parent, key) {
        (Value::Object(fields), Some(key)) => drop(fields.insert(key, child)),
        (Value::Array(items), _) => items.push(child),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn snapshots<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Vec<Value> {
        let mut reader = PartialJson::default();
        let read = |piece| {
            reader.push(piece);
            reader.snapshot().map(Arc::unwrap_or_clone)
        };
        pieces.into_iter().filter_map(read).collect()
    }

    #[test]
    fn shows_open_strings_but_no_half_keys_numbers_or_escapes() {
        let pieces = ["```json\n", "{\"na", "me\": \"A", "d\\ud83c", "\\udf0d\", \"n\": [1", "2, tr", "ue]}", "\n```"];
        let expected = [
            json!({}),
            json!({"name": "A"}),
            json!({"name": "Ad"}),
            json!({"name": "Ad🌍", "n": []}),
            json!({"name": "Ad🌍", "n": [12]}),
            json!({"name": "Ad🌍", "n": [12, true]}),
        ];
        assert_eq!(snapshots(pieces), expected);
    }

    #[test]
    fn a_dropped_snapshot_is_extended_in_place() {
        let mut reader = PartialJson::default();
        let mut address = |piece| {
            reader.push(piece);
            reader.snapshot().unwrap()["a"][0].as_str().unwrap().as_ptr()
        };
        assert_eq!(address("{\"a\": [\"first\", "), address("\"second"));
    }

    #[test]
    fn endless_nesting_stops_it() {
        assert_eq!(snapshots(["[".repeat(100_000).as_str(), "[1,"]).len(), 1);
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaf =
            prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), "(?s).{0,6}".prop_map(Value::from)];
        leaf.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((".{0,3}", inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_split_ends_in_the_whole_value(value in values(), size in 1..9usize) {
            let characters: Vec<char> = format!("{:#}", json!([value])).chars().collect();
            let pieces: Vec<String> = characters.chunks(size).map(String::from_iter).collect();
            prop_assert_eq!(snapshots(pieces.iter().map(String::as_str)).pop(), Some(json!([value])));
        }

        #[test]
        fn nonsense_gives_containers_or_nothing(pieces in prop::collection::vec(r#"[\[\]{}",:\\ud81é ]{0,5}"#, 0..20)) {
            for snapshot in snapshots(pieces.iter().map(String::as_str)) {
                prop_assert!(snapshot.is_object() || snapshot.is_array());
            }
        }
    }
}
