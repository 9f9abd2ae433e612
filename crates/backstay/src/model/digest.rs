use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

/// A fingerprint of some JSON that ignores the order of keys and the difference between `7` and `7.0`. Journals hold
/// digests, so the way they are computed is part of the store's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(u64);

impl Digest {
    /// The digest of a value.
    pub fn of(value: &Value) -> Self {
        Self(digest(value, 0))
    }

    /// The digest of a tool's name with its arguments.
    pub fn of_call(tool: &str, arguments: &Value) -> Self {
        Self(digest(arguments, hash(tool.as_bytes(), 0)))
    }
}

fn digest(value: &Value, seed: u64) -> u64 {
    let tagged = |tag: u64, bytes: &[u8]| hash(bytes, hash(&tag.to_le_bytes(), seed));
    match value {
        Value::Null => tagged(0, &[]),
        Value::Bool(flag) => tagged(1, &[u8::from(*flag)]),
        Value::Number(number) => match (number.as_i128(), number.as_f64().unwrap_or_default()) {
            (Some(whole), _) => tagged(2, &whole.to_le_bytes()),
            (None, float) if float.fract() == 0.0 && float.abs() < 1e30 => tagged(2, &(float as i128).to_le_bytes()),
            (None, float) => tagged(3, &float.to_le_bytes()),
        },
        Value::String(text) => tagged(4, text.as_bytes()),
        Value::Array(items) => {
            items.iter().fold(tagged(5, &(items.len() as u64).to_le_bytes()), |seed, item| digest(item, seed))
        }
        Value::Object(fields) => {
            let each = fields.iter().map(|(key, field)| digest(field, hash(key.as_bytes(), 0)));
            tagged(6, &each.fold(0, u64::wrapping_add).to_le_bytes())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spelling_does_not_count_and_meaning_does() {
        let digest = Digest::of(&json!({"id": 7, "tags": ["a", "b"]}));
        assert_eq!(digest, Digest::of(&json!({"tags": ["a", "b"], "id": 7.0})));
        for other in [json!({"id": "7", "tags": ["a", "b"]}), json!({"id": 7, "tags": ["b", "a"]}), json!({"id": 7})] {
            assert_ne!(digest, Digest::of(&other), "{other}");
        }
        assert_ne!(Digest::of(&json!({"a": 1, "b": 2})), Digest::of(&json!({"a": 2, "b": 1})));
    }
}
