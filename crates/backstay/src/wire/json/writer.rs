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

    pub(in crate::wire) fn reusing(mut buffer: Vec<u8>, bytes: usize) -> Self {
        buffer.clear();
        buffer.reserve(bytes);
        Self(buffer)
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
        // The escaper wants room for six times its input, which a kept encoding or a large file must not be given.
        const PIECE: usize = 4096;
        let (mut rest, mut quoted) = (text, Vec::with_capacity(text.len().min(PIECE) * 6 + 64));
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE));
            quoted.clear();
            json_escape_simd::escape_into(piece, &mut quoted);
            if let [_, inside @ .., _] = quoted.as_slice() {
                self.0.extend_from_slice(inside);
            }
            rest = after;
        }
        self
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_reads_back(text in "([a-z ]{0,12}[\\x00-\\x22\\\\\\x7f-\\xff🌍]?){0,8}", times in 1..400usize) {
            let text = text.repeat(times);
            let mut out = Writer::default();
            out.string(&text);
            prop_assert_eq!(serde_json::from_slice::<String>(&out.0).unwrap(), text);
        }
    }
}
