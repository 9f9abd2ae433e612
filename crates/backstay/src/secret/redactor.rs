use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::names::{is_credential, is_credential_in_http};
use super::pattern::{Kind, LAYERS, Pattern};
use super::search::Search;
use super::{LONG, REDACTED, json, parts};

/// What people give for a key to a server that wants none. Removing these words would garble text and hide nothing.
const PLACEHOLDER_KEYS: [&str; 16] = [
    "any",
    "anything",
    "dummy",
    "empty",
    "fake",
    "key",
    "lm-studio",
    "local",
    "no-key",
    "none",
    "not-needed",
    "null",
    "ollama",
    "placeholder",
    "test",
    "unused",
];

/// Removes known secrets from text: plain, in Base64, and in any mix of percent, form and backslash escapes.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    pub(super) patterns: Arc<[Arc<Pattern>]>,
}

impl Redactor {
    /// Also removes this private value, and on their own each of its long lines and the password of a URL in it.
    /// A short value is removed only where it stands alone, so `42` does not change `14200`.
    pub fn with_value(&self, secret: &str) -> Self {
        self.with_parts(parts::of_value(secret), Kind::Private)
    }

    /// Also removes this key, unless it has under 12 bytes and so may be a placeholder.
    pub fn with_key(&self, key: &str) -> Self {
        if key.len() < LONG { self.clone() } else { self.with_value(key) }
    }

    /// Also removes a provider's key, unless it is one letter or a usual placeholder.
    pub(crate) fn with_api_key(&self, key: &str) -> Self {
        let key = key.trim();
        let is_placeholder = key.len() <= 1 || PLACEHOLDER_KEYS.iter().any(|word| word.eq_ignore_ascii_case(key));
        if is_placeholder { self.clone() } else { self.with_parts([key.to_owned()], Kind::ProviderKey) }
    }

    /// Also removes a variable that nobody declared secret, if it is named like a credential.
    pub(crate) fn with_variable(&self, name: &str, value: &str) -> Self {
        match parts::if_plausible(name, value) {
            // `PWD` and `OLDPWD` are a shell's folders.
            Some(credential) if is_credential(name) && !matches!(name, "PWD" | "OLDPWD") => self.with_value(credential),
            _ => self.clone(),
        }
    }

    /// Also removes a header that nobody declared secret, and its token without the scheme. If the header is not named
    /// like a credential, the user's and the model's words keep it.
    pub(crate) fn with_header(&self, name: &str, value: &str) -> Self {
        let token = value.trim().rsplit(' ').next().unwrap_or_default();
        let plausible = [value, token].into_iter().filter_map(|text| parts::if_plausible(name, text));
        let kind = if is_credential_in_http(name) { Kind::Private } else { Kind::Possible };
        self.with_parts(plausible.map(str::to_owned), kind)
    }

    /// Also removes the password of `url`, and its query parameters that are named like a credential.
    pub(crate) fn with_url(&self, url: &str) -> Self {
        self.with_parts(parts::of_url(url), Kind::Private)
    }

    /// Also removes all of `url` that may be a token. Its origin stays, so that errors can name the server.
    pub(crate) fn with_secret_url(&self, url: &str) -> Self {
        self.with_url(url).with_parts(parts::possible_in_url(url), Kind::Possible)
    }

    /// Removes what either redactor does.
    pub fn and(&self, other: &Self) -> Self {
        if self.is_empty() {
            return other.clone();
        }
        let new = other.patterns.iter().filter(|pattern| !knows(&self.patterns, pattern.secret.expose(), pattern.kind));
        self.with_patterns(new.cloned().collect())
    }

    /// The redactor for the user's and the model's own words. It leaves the values that turn up there by chance.
    pub(crate) fn for_model_text(&self) -> Self {
        self.only(Pattern::applies_to_model_text)
    }

    /// The redactor for a server's list of tools. It leaves short values, which would turn `"maximum": 42` into text.
    #[cfg(feature = "mcp")]
    pub(crate) fn for_schemas(&self) -> Self {
        self.only(|pattern| pattern.secret.expose().len() >= super::SHORT)
    }

    /// Whether it knows no secret.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// `text` without the secrets. Borrowed if it held none. JSON stays valid: a secret number becomes a string.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_empty() {
            return Cow::Borrowed(text);
        }
        let spans = self.search().run(text).spans;
        if spans.is_empty() {
            return Cow::Borrowed(text);
        }
        if json::is_document(text) {
            let clean = json::replace(text, &spans);
            return if clean == text { Cow::Borrowed(text) } else { Cow::Owned(clean) };
        }
        let mut clean = String::with_capacity(text.len());
        let mut copied = 0;
        for span in spans {
            clean.extend([text.get(copied..span.start).unwrap_or_default(), REDACTED]);
            copied = span.end;
        }
        Cow::Owned(clean + text.get(copied..).unwrap_or_default())
    }

    /// Removes the secrets in place, and says whether there were any.
    pub fn redact_string(&self, text: &mut String) -> bool {
        let Cow::Owned(clean) = self.redact(text) else { return false };
        *text = clean;
        true
    }

    /// Removes the secrets from every key, string and number in `value`, and says whether there were any.
    pub fn redact_json(&self, value: &mut Value) -> bool {
        match value {
            _ if self.is_empty() => false,
            Value::Null | Value::Bool(_) => false,
            Value::String(text) => self.redact_string(text),
            Value::Number(number) => {
                let mut text = number.to_string();
                let found = self.redact_string(&mut text);
                if found {
                    *value = Value::String(text);
                }
                found
            }
            Value::Array(items) => items.iter_mut().fold(false, |found, item| self.redact_json(item) | found),
            Value::Object(fields) => {
                let in_keys = fields.keys().any(|key| matches!(self.redact(key), Cow::Owned(_)));
                if in_keys {
                    let clean = |(key, field): (String, Value)| (self.redact(&key).into_owned(), field);
                    *fields = std::mem::take(fields).into_iter().map(clean).collect();
                }
                fields.values_mut().fold(in_keys, |found, field| self.redact_json(field) | found)
            }
        }
    }

    /// The search of a whole text.
    pub(super) fn search(&self) -> Search<'_> {
        Search { patterns: &self.patterns, layers: LAYERS, more_follows: false }
    }

    fn only(&self, keep: fn(&Pattern) -> bool) -> Self {
        if self.patterns.iter().all(|pattern| keep(pattern)) {
            return self.clone();
        }
        Self { patterns: self.patterns.iter().filter(|pattern| keep(pattern)).cloned().collect() }
    }

    fn with_parts(&self, parts: impl IntoIterator<Item = String>, kind: Kind) -> Self {
        let mut new = Vec::new();
        for part in parts {
            if !knows(&self.patterns, &part, kind) && !knows(&new, &part, kind) {
                new.extend(Pattern::new(&part, kind).map(Arc::new));
            }
        }
        self.with_patterns(new)
    }

    fn with_patterns(&self, new: Vec<Arc<Pattern>>) -> Self {
        if new.is_empty() {
            self.clone()
        } else {
            Self { patterns: self.patterns.iter().cloned().chain(new).collect() }
        }
    }
}

fn knows(patterns: &[Arc<Pattern>], secret: &str, kind: Kind) -> bool {
    patterns.iter().any(|known| known.kind == kind && known.secret.expose() == secret)
}
