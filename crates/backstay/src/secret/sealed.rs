//! A tool's result or a person's decision, kept whole in a journal that may hold no secret.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fingerprint::fingerprints;
use super::pattern::{Kind, LAYERS};
use super::search::Search;
use super::spellings::{base64_joints, in_json_string, spellings};
use super::{Redactor, Secrets};

/// JSON text with a gap wherever it held a secret. The gaps are structure and not markers in the text, so no tool's
/// output can ask for a secret to be filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sealed(Vec<Piece>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    Gap(Gap),
    /// A gap of store format 1. It takes the private value that is named `key` now, in one of its [`spellings`].
    NamedGap {
        key: String,
        spelling: usize,
        joints: Option<[usize; 3]>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Gap {
    /// Finds the secret again among the run's, and finds none if the secret has changed.
    fingerprint: u32,
    /// The position among the secret's [`spellings`].
    spelling: usize,
    /// The spelling is escaped once more, for the JSON string that it stands in.
    escaped: bool,
}

impl Sealed {
    /// `None` if `value` holds a provider's key, or a secret in a spelling that cannot be written again.
    pub(crate) fn new(value: &Value, redactor: &Redactor) -> Option<Self> {
        Self::of_json(&value.to_string(), redactor)
    }

    /// The same for a value that is JSON text already. A secret that is JSON itself is found only as it was written.
    pub(crate) fn of_json(json: &str, redactor: &Redactor) -> Option<Self> {
        // The JSON adds a layer of escapes to those within its strings.
        let spans = Search { layers: LAYERS + 1, ..redactor.search() }.run(json).spans;
        let gaps = if spans.is_empty() { HashMap::new() } else { gaps_by_text(redactor) };
        let mut pieces = Vec::new();
        let mut copied = 0;
        for span in spans {
            pieces.push(Piece::Text(json.get(copied..span.start)?.to_owned()));
            copied = span.end;
            pieces.push(Piece::Gap(*gaps.get(json.get(span)?)?));
        }
        pieces.push(Piece::Text(json.get(copied..)?.to_owned()));
        Some(Self(pieces))
    }

    /// Stands for a value that could not be kept. It never opens.
    pub(crate) fn lost() -> Self {
        Self(Vec::new())
    }

    /// The value as it was. `None` if one of its secrets has changed, or is no longer the run's.
    pub(crate) fn open(&self, secrets: &Secrets) -> Option<Value> {
        let mut fillings = HashMap::new();
        let mut json = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => json.push_str(text),
                Piece::Gap(gap) => {
                    let filling = fillings.entry(gap).or_insert_with(|| gap.filling(&secrets.everywhere));
                    json.push_str(filling.as_deref()?);
                }
                Piece::NamedGap { key, spelling, joints } => {
                    let value = secrets.value(key)?.expose();
                    let spelt = spellings(value).into_iter().nth(*spelling)?;
                    if base64_joints(value, &spelt) != *joints {
                        return None;
                    }
                    json.push_str(&in_json_string(&spelt));
                }
            }
        }
        serde_json::from_str(&json).ok()
    }
}

impl Gap {
    /// The text that was here. `None` if no secret has the fingerprint, or if two have it, as either could be meant.
    fn filling(&self, redactor: &Redactor) -> Option<String> {
        let mut found = sealable(redactor).filter(|secret| fingerprints(secret, redactor).contains(&self.fingerprint));
        let secret = found.next()?;
        if found.any(|other| other != secret) {
            return None;
        }
        let text = spellings(secret).into_iter().nth(self.spelling)?;
        Some(if self.escaped { in_json_string(&text) } else { text })
    }
}

/// The gap for each spelling of each secret.
fn gaps_by_text(redactor: &Redactor) -> HashMap<String, Gap> {
    let mut gaps = HashMap::new();
    for secret in sealable(redactor) {
        let Some(&fingerprint) = fingerprints(secret, redactor).first() else { continue };
        for (spelling, text) in spellings(secret).into_iter().enumerate() {
            gaps.entry(in_json_string(&text)).or_insert(Gap { fingerprint, spelling, escaped: true });
            gaps.entry(text).or_insert(Gap { fingerprint, spelling, escaped: false });
        }
    }
    gaps
}

/// A provider's key gets no gap, so no tool is ever handed it.
fn sealable(redactor: &Redactor) -> impl Iterator<Item = &str> {
    redactor.patterns.iter().filter(|pattern| pattern.kind != Kind::ProviderKey).map(|pattern| pattern.secret.expose())
}
