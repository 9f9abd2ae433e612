use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

/// What stands where a secret was.
pub(crate) const REDACTED: &str = "[redacted]";

/// All but RFC 3986's unreserved characters.
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The Base64 of a shorter value would also match by chance in that of other data.
const SHORTEST_IN_BASE64: usize = 6;

/// A key or a private value. It cannot be printed or serialised.
#[derive(Clone)]
pub struct Secret(Arc<SecretString>);

impl Secret {
    /// The value itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(Arc::new(value.into()))
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}

impl From<&String> for Secret {
    fn from(value: &String) -> Self {
        value.as_str().into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

/// Removes known secrets from text, in their plain, escaped, percent-encoded and Base64 spellings.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    /// Longest first, so that a secret which contains another goes whole.
    spellings: Arc<[Arc<Spelling>]>,
}

/// One way to write a secret. Setting a search up costs more than running it, so that is done once.
struct Spelling {
    text: Secret,
    finder: Finder<'static>,
}

impl Spelling {
    fn new(text: String) -> Arc<Self> {
        Arc::new(Self { finder: Finder::new(&text).into_owned(), text: text.into() })
    }

    fn expose(&self) -> &str {
        self.text.expose()
    }
}

impl fmt::Debug for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Redactor {
    /// Local servers take placeholders such as `ollama` for keys. Those are words, and removing them would garble text.
    const SHORTEST_KEY: usize = 12;

    /// People do choose short passwords. Below this, one would match inside too many ordinary words.
    const SHORTEST_PASSWORD: usize = 6;

    /// Also removes this private value, however short.
    pub fn with_value(&self, secret: &str) -> Self {
        let distinct: BTreeSet<String> = spellings(secret).into_iter().filter(|text| !text.is_empty()).collect();
        self.with_spellings(distinct.into_iter().map(Spelling::new))
    }

    /// Also removes this key, unless it is too short to be more than a placeholder.
    pub fn with_key(&self, key: &str) -> Self {
        if key.len() < Self::SHORTEST_KEY { self.clone() } else { self.with_value(key) }
    }

    /// Also removes a provider's key. Placeholders are words, so a short key with a digit, such as `sk-1234`, is real.
    pub(crate) fn with_api_key(&self, key: &str) -> Self {
        let key = key.trim();
        if key.contains(|c: char| c.is_ascii_digit()) { self.with_password(key) } else { self.with_key(key) }
    }

    /// Also removes this password, unless it is very short.
    pub(crate) fn with_password(&self, password: &str) -> Self {
        if password.len() < Self::SHORTEST_PASSWORD { self.clone() } else { self.with_value(password) }
    }

    /// Also removes the value of a variable, header or parameter: as a password if its name says so, else as a key.
    pub(crate) fn with_credential(&self, name: &str, value: &str) -> Self {
        if name.to_ascii_lowercase().ends_with("password") { self.with_password(value) } else { self.with_key(value) }
    }

    /// Removes what either redactor does.
    pub fn and(&self, other: &Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (_, true) => self.clone(),
            (true, _) => other.clone(),
            _ => self.with_spellings(other.spellings.iter().cloned()),
        }
    }

    /// Whether it knows no secret.
    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// `text` without the secrets. Borrowed if it held none.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for spelling in self.spellings.iter() {
            if spelling.finder.find(text.as_bytes()).is_some() {
                text = Cow::Owned(text.replace(spelling.expose(), REDACTED));
            }
        }
        text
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
                self.redact_string(&mut text).then(|| *value = Value::String(text)).is_some()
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

    /// Every text that it removes, longest first.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(|spelling| spelling.expose())
    }

    fn with_spellings(&self, more: impl Iterator<Item = Arc<Spelling>>) -> Self {
        let mut all: Vec<_> = self.spellings.iter().cloned().chain(more).collect();
        all.sort_by(|a, b| (b.expose().len(), b.expose()).cmp(&(a.expose().len(), a.expose())));
        all.dedup_by(|a, b| a.expose() == b.expose());
        Self { spellings: all.into() }
    }
}

/// The ways that common encoders write `secret`: once, and for JSON inside JSON, twice. Journals name a
/// spelling by its position, so new ones go at the end.
pub(crate) fn spellings(secret: &str) -> Vec<String> {
    let escapes: [fn(char) -> bool; 3] = [
        |_| false,
        |c| !c.is_ascii(),                // Python
        |c| matches!(c, '<' | '>' | '&'), // Go
    ];
    let mut all = vec![secret.to_owned(), utf8_percent_encode(secret, ESCAPED_IN_URLS).to_string()];
    for as_unicode in escapes {
        let once = json_escaped(secret, as_unicode);
        let slashed = once.replace('/', "\\/"); // PHP
        all.extend([json_escaped(&once, as_unicode), json_escaped(&slashed, as_unicode), slashed, once]);
    }
    all.push(unquoted(&format!("{secret:?}")).to_owned()); // Rust, as in the message of an `unwrap`
    if secret.len() >= SHORTEST_IN_BASE64 {
        all.extend(in_base64(secret));
    }
    all
}

/// Base64 takes three bytes at a time, so `secret` has three spellings in each alphabet, by where in a longer text it
/// begins. Each leaves out the characters at its ends that also hold bits of the bytes around it.
fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    [&base64_simd::STANDARD, &base64_simd::URL_SAFE].into_iter().flat_map(move |alphabet| {
        ["", " ", "  "].map(|before| {
            let encoded = alphabet.encode_to_string([before, secret].concat());
            let own = (before.len() * 4).div_ceil(3)..(before.len() + secret.len()) * 4 / 3;
            encoded.get(own).unwrap_or_default().to_owned()
        })
    })
}

/// If `spelling` is Base64, what the characters around it depend on: the length of `secret` modulo three, and the
/// bits at its ends that those characters may hold. Only a secret with the same joints can take its place.
pub(crate) fn base64_joints(secret: &str, spelling: &str) -> Option<[usize; 3]> {
    let (first, last) = (secret.bytes().next()?, secret.bytes().next_back()?);
    let joints = [secret.len() % 3, usize::from(first >> 4), usize::from(last & 0xf)];
    in_base64(secret).any(|text| text == spelling).then_some(joints)
}

fn json_escaped(text: &str, as_unicode: fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in unquoted(&Value::from(text).to_string()).chars() {
        match as_unicode(c) {
            true => escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            false => escaped.push(c),
        }
    }
    escaped
}

fn unquoted(quoted: &str) -> &str {
    quoted.get(1..quoted.len() - 1).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_common_spelling_goes() {
        let redactor = Redactor::default().with_value("pä\"s/s&");
        for echo in ["pä\"s/s&", r#"pä\"s/s&"#, r#"p\u00e4\"s\/s&"#, r#"pä\\\"s/s&"#, r#"pä\"s/s\u0026"#] {
            assert_eq!(redactor.redact(&format!("<{echo}>")), "<[redacted]>", "{echo}");
        }
        assert_eq!(redactor.redact("?p=p%C3%A4%22s%2Fs%26"), "?p=[redacted]");
        assert_eq!(Redactor::default().with_value("a-._~ b").redact("a-._~%20b"), "[redacted]");
    }

    #[test]
    fn base64_keeps_none_of_a_secrets_characters_wherever_it_stands() {
        for alphabet in [base64_simd::STANDARD, base64_simd::URL_SAFE_NO_PAD] {
            for secret in ["?>?>?>", "?>?>?>~", "?>?>?>~ü"] {
                for (before, after) in (0..3).flat_map(|before| (0..3).map(move |after| (before, after))) {
                    let text =
                        alphabet.encode_to_string(["u".repeat(before), secret.into(), "v".repeat(after)].concat());
                    let clean = Redactor::default().with_value(secret).redact(&text).into_owned();
                    let (start, end) = clean.trim_end_matches('=').split_once(REDACTED).unwrap();
                    assert_eq!(
                        (start.len(), end.len() <= (after * 4).div_ceil(3) + 1),
                        ((before * 4).div_ceil(3), true)
                    );
                }
            }
        }
        assert_eq!(Redactor::default().with_value("471").redact("NDcx"), "NDcx");
    }

    #[test]
    fn a_placeholder_key_leaves_text_alone() {
        assert_eq!(Redactor::default().with_key("ollama").redact("run ollama serve"), "run ollama serve");
    }

    #[test]
    fn json_loses_secrets_in_keys_strings_and_numbers() {
        let mut value = json!({"4711": [4711, "pin 4711"], "other": 1});
        assert!(Redactor::default().with_value("4711").redact_json(&mut value));
        assert_eq!(value, json!({"[redacted]": ["[redacted]", "pin [redacted]"], "other": 1}));
    }
}
