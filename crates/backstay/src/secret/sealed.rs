//! A tool's result or a person's decision, kept whole in a log that may hold no secret.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::redactor::{base64_joints, spellings};
use super::run_secrets::Secrets;

/// JSON text with a named gap wherever it held a private value. The gaps are structure and not markers in the text, so
/// no tool's output can ask for a secret to be filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sealed(Vec<Piece>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    /// The private value named `key`, in this one of its [`spellings`].
    Gap {
        key: String,
        spelling: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        joints: Option<[usize; 3]>,
    },
}

impl Sealed {
    /// `None` if `value` holds a secret that has no name to fill it in by, such as a provider's key.
    pub(crate) fn new(value: &Value, secrets: &Secrets) -> Option<Self> {
        let mut pieces = vec![Piece::Text(value.to_string())];
        for secret in secrets.everywhere.spellings() {
            let written = as_in_json(secret);
            if !pieces.iter().any(|piece| matches!(piece, Piece::Text(text) if text.contains(&written))) {
                continue;
            }
            let gap = secrets.values().find_map(|(key, value)| {
                let spelling = spellings(value.expose()).iter().position(|text| text == secret)?;
                Some(Piece::Gap { key: key.to_owned(), spelling, joints: base64_joints(value.expose(), secret) })
            })?;
            pieces = pieces.into_iter().flat_map(|piece| piece.split(&written, &gap)).collect();
        }
        Some(Self(pieces))
    }

    /// Stands for a value that could not be kept. It never opens.
    pub(crate) fn lost() -> Self {
        Self(Vec::new())
    }

    /// The value, with the private data as it is now. `None` if the run no longer has some of that, or if it has
    /// changed so that it would garble the Base64 around it.
    pub(crate) fn open(&self, secrets: &Secrets) -> Option<Value> {
        let mut json = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => json.push_str(text),
                Piece::Gap { key, spelling, joints } => {
                    let value = secrets.value(key)?.expose();
                    let spelt = spellings(value).into_iter().nth(*spelling)?;
                    if base64_joints(value, &spelt) != *joints {
                        return None;
                    }
                    json.push_str(&as_in_json(&spelt));
                }
            }
        }
        serde_json::from_str(&json).ok()
    }
}

impl Piece {
    fn split(self, secret: &str, gap: &Self) -> Vec<Self> {
        let Self::Text(text) = &self else { return vec![self] };
        text.split(secret).flat_map(|part| [gap.clone(), Self::Text(part.to_owned())]).skip(1).collect()
    }
}

/// `text` as it stands between the quotes of a JSON string.
fn as_in_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
}
