use std::fmt;

use jiter::{Jiter, JiterError, NumberAny, NumberInt, Peek};
use serde::de::DeserializeOwned;

use crate::wire::limits;

/// Why a body or an event cannot be understood.
#[derive(Debug)]
pub(in crate::wire) struct Malformed(Box<str>);

pub(in crate::wire) type Decoded<T = ()> = Result<T, Malformed>;

impl Malformed {
    #[cold]
    pub(in crate::wire) fn new(why: impl fmt::Display) -> Self {
        Self(why.to_string().into())
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<JiterError> for Malformed {
    fn from(error: JiterError) -> Self {
        Self::new(error)
    }
}

/// Walks a JSON document in place. Each method consumes exactly one value, and reads null as absent.
pub(in crate::wire) struct Reader<'j> {
    jiter: Jiter<'j>,
    json: &'j [u8],
}

impl<'j> Reader<'j> {
    /// Calls `field` for each field of the one object in `json`.
    #[inline]
    pub(in crate::wire) fn document(json: &'j [u8], field: impl FnMut(&mut Self, &'j [u8]) -> Decoded) -> Decoded {
        // Servers written in Python send `-Infinity` among log probabilities.
        let mut reader = Self { jiter: Jiter::new(json).with_allow_inf_nan(), json };
        reader.object(field)?;
        Ok(reader.jiter.finish()?)
    }

    /// Calls `field` with each key. It must consume the value.
    #[inline]
    pub(in crate::wire) fn object(&mut self, mut field: impl FnMut(&mut Self, &'j [u8]) -> Decoded) -> Decoded {
        if self.jiter.peek()? == Peek::Null {
            return self.skip();
        }
        let json = self.json;
        let mut next = self.jiter.next_object_bytes()?.map(|key| within(json, key));
        while let Some(key) = next {
            field(self, key)?;
            next = self.jiter.next_key_bytes()?.map(|key| within(json, key));
        }
        Ok(())
    }

    /// Calls `element` for each element. It must consume it.
    #[inline]
    pub(in crate::wire) fn array(&mut self, mut element: impl FnMut(&mut Self) -> Decoded) -> Decoded {
        if self.jiter.peek()? == Peek::Null {
            return self.skip();
        }
        let mut next = self.jiter.next_array()?;
        for _ in 0..=limits::ELEMENTS {
            if next.is_none() {
                return Ok(());
            }
            element(self)?;
            next = self.jiter.array_step()?;
        }
        Err(too_many_elements())
    }

    /// Whether the next value is an array. Consumes nothing.
    pub(in crate::wire) fn at_array(&mut self) -> Decoded<bool> {
        Ok(self.jiter.peek()? == Peek::Array)
    }

    /// Whether the next value is an object. Consumes nothing.
    pub(in crate::wire) fn at_object(&mut self) -> Decoded<bool> {
        Ok(self.jiter.peek()? == Peek::Object)
    }

    /// Whether the next value is a string. Consumes nothing.
    pub(in crate::wire) fn at_string(&mut self) -> Decoded<bool> {
        Ok(self.jiter.peek()? == Peek::String)
    }

    /// A string, unescaped. Any other type is an error, as skipping it could drop output.
    #[inline]
    pub(in crate::wire) fn text(&mut self) -> Decoded<&str> {
        match self.jiter.peek()? {
            Peek::Null => self.skip().map(|()| ""),
            _ => Ok(self.jiter.next_str()?),
        }
    }

    /// A string, unescaped and added to `text`.
    #[inline]
    pub(in crate::wire) fn append_to(&mut self, text: &mut String) -> Decoded {
        let more = self.text()?;
        if text.is_empty() {
            *text = more.to_owned();
        } else {
            text.push_str(more);
        }
        Ok(())
    }

    /// A string as it is written, for names that need no escapes. Any other type reads as empty.
    #[inline]
    pub(in crate::wire) fn tag(&mut self) -> Decoded<&'j [u8]> {
        match self.jiter.peek()? {
            Peek::String => Ok(within(self.json, self.jiter.known_bytes()?)),
            other => Ok(self.jiter.known_skip(other).map(|()| [].as_slice())?),
        }
    }

    /// A count or an index. Anything else reads as absent.
    #[inline]
    pub(in crate::wire) fn count(&mut self) -> Decoded<Option<u64>> {
        let peek = self.jiter.peek()?;
        if !peek.is_num() {
            return self.skip().map(|()| None);
        }
        Ok(match self.jiter.known_number(peek)? {
            NumberAny::Int(NumberInt::Int(count)) => u64::try_from(count).ok(),
            other => Some(f64::from(other)).filter(|count| *count >= 0.0).map(|count| count as u64),
        })
    }

    pub(in crate::wire) fn float(&mut self) -> Decoded<f64> {
        Ok(self.jiter.next_float()?)
    }

    /// Any value as it is written, unless it is null.
    #[inline]
    pub(in crate::wire) fn raw(&mut self) -> Decoded<Option<&'j [u8]>> {
        let peek = self.jiter.peek()?;
        let start = self.jiter.current_index();
        self.jiter.known_skip(peek)?;
        Ok((peek != Peek::Null).then(|| self.jiter.slice_to_current(start)))
    }

    /// Any value as JSON text. Null reads as empty.
    pub(in crate::wire) fn json_text(&mut self) -> Decoded<String> {
        str::from_utf8(self.raw()?.unwrap_or_default()).map(str::to_owned).map_err(Malformed::new)
    }

    /// Any value as a tree, for what is rare or must be kept whole.
    pub(in crate::wire) fn tree<T: DeserializeOwned + Default>(&mut self) -> Decoded<T> {
        self.raw()?.map_or_else(|| Ok(T::default()), Self::parse)
    }

    /// What [`raw`](Self::raw) gave, as a tree.
    pub(in crate::wire) fn parse<T: DeserializeOwned>(json: &[u8]) -> Decoded<T> {
        if json.len() > limits::ELEMENTS && memchr::memchr_iter(b',', json).count() > limits::ELEMENTS {
            return Err(too_many_elements());
        }
        serde_json::from_slice(json).map_err(Malformed::new)
    }

    /// Whether an `error` field holds an error. Some servers send an empty one with every success.
    pub(in crate::wire) fn holds_error(&mut self) -> Decoded<bool> {
        Ok(self.raw()?.is_some_and(|raw| !matches!(raw, b"{}" | b"\"\"" | b"false")))
    }

    #[inline]
    pub(in crate::wire) fn skip(&mut self) -> Decoded {
        Ok(self.jiter.next_skip()?)
    }
}

fn too_many_elements() -> Malformed {
    Malformed::new(format_args!("a value has more than the limit of {} elements", limits::ELEMENTS))
}

/// `part` with the lifetime of the document that it lies in. Jiter lends it only until its next step.
#[inline]
fn within<'j>(json: &'j [u8], part: &[u8]) -> &'j [u8] {
    let start = part.as_ptr().addr().wrapping_sub(json.as_ptr().addr());
    json.get(start..start.wrapping_add(part.len())).unwrap_or_default()
}
