use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::model::JsonObject;
use crate::wire::options::merge;

/// JSON text under construction.
#[derive(Default)]
pub(in crate::wire) struct Writer(Vec<u8>);

impl Writer {
    pub(in crate::wire) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub(in crate::wire) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// Adds what is already JSON.
    #[inline]
    pub(in crate::wire) fn raw(&mut self, json: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(json.as_ref());
        self
    }

    /// Starts an element or a field, with a comma unless it is the first.
    #[inline]
    pub(in crate::wire) fn next(&mut self) -> &mut Self {
        if !matches!(self.0.last(), None | Some(b'[' | b'{')) {
            self.0.push(b',');
        }
        self
    }

    pub(in crate::wire) fn string(&mut self, text: &str) -> &mut Self {
        self.raw("\"").escaped(text).raw("\"")
    }

    /// Adds the inside of a string.
    pub(in crate::wire) fn escaped(&mut self, text: &str) -> &mut Self {
        let mut rest = text.as_bytes();
        while let Some((plain, [byte, after @ ..])) = rest.split_at_checked(plain_length(rest)) {
            self.0.extend_from_slice(plain);
            match byte {
                b'"' | b'\\' => self.0.extend_from_slice(&[b'\\', *byte]),
                b'\n' => self.0.extend_from_slice(b"\\n"),
                b'\r' => self.0.extend_from_slice(b"\\r"),
                b'\t' => self.0.extend_from_slice(b"\\t"),
                _ => self.0.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
            }
            rest = after;
        }
        self.raw(rest)
    }

    pub(in crate::wire) fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        // Writing to a `Vec` cannot fail, and every caller's keys are strings.
        let _ = serde_json::to_writer(&mut self.0, value);
        self
    }

    /// Adds fields to an open object.
    pub(in crate::wire) fn fields<'a>(
        &mut self,
        fields: impl IntoIterator<Item = (&'a String, &'a Value)>,
    ) -> &mut Self {
        for (key, value) in fields {
            self.next().string(key).raw(":").value(value);
        }
        self
    }

    /// Adds a string that holds `value` as JSON.
    pub(in crate::wire) fn json_string(&mut self, value: &Value) -> &mut Self {
        self.string(&serde_json::to_string(value).unwrap_or_default())
    }

    /// Adds the fields of a part's opaque state to an open object.
    pub(in crate::wire) fn state(&mut self, state: Option<&Value>) -> &mut Self {
        self.fields(state.and_then(Value::as_object).into_iter().flatten())
    }

    /// The same for the fields whose keys are `wanted`.
    pub(in crate::wire) fn state_where(&mut self, state: &Value, wanted: impl Fn(&str) -> bool) -> &mut Self {
        self.fields(state.as_object().into_iter().flatten().filter(|(key, _)| wanted(key)))
    }

    /// Opens the object that was just closed, to add to it.
    pub(in crate::wire) fn reopen(&mut self) -> &mut Self {
        self.0.pop_if(|last| *last == b'}');
        self
    }

    /// Adds the object that `write` writes as the next element, with `options` merged into it.
    pub(in crate::wire) fn element(
        &mut self,
        options: Option<JsonObject>,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let start = self.next().0.len();
        write(self)?;
        if let Some(options) = options {
            let unreadable = |error| Error::invalid_request(format!("provider_options cannot be merged: {error}"));
            let mut written = serde_json::from_slice(&self.0.split_off(start)).map_err(unreadable)?;
            merge(&mut written, options);
            self.value(&written);
        }
        Ok(())
    }
}

/// How many bytes at the start need no escape. It tests eight at a time, as most of a request is such text.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    // Sets the top bit of the first byte that is less than `limit`, and of none before it.
    let less = |word: u64, limit: u8| word.wrapping_sub(EACH * u64::from(limit)) & !word & (EACH * 0x80);
    let equal = |word: u64, byte: u8| less(word ^ (EACH * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (position, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = less(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if found != 0 {
            return position * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_reads_back(text in "([a-z ]{0,12}[\\x00-\\x22\\\\\\x7f-\\xff🌍]?){0,8}") {
            let mut out = Writer::default();
            out.string(&text);
            prop_assert_eq!(serde_json::from_slice::<String>(&out.0).unwrap(), text);
        }
    }
}
