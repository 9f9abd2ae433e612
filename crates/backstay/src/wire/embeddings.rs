//! Embedding requests and responses, in OpenAI's form and in Gemini's.

use std::borrow::Cow;

use serde_json::Value;

use super::json::{Decoded, Malformed, Reader, Writer, object};
use super::{Codec, Protocol, failure, gemini, options, usage};
use crate::call::{EmbedRequest, EmbedResponse};
use crate::error::{Error, ErrorCode, Result};
use crate::model::Usage;

#[derive(Clone, Copy)]
pub(crate) enum Embeddings {
    OpenAi,
    Gemini,
}

impl Codec {
    pub(crate) fn embeddings(&self) -> Result<Embeddings> {
        match self.protocol {
            Protocol::ChatCompletions | Protocol::Responses => Ok(Embeddings::OpenAi),
            Protocol::Gemini => Ok(Embeddings::Gemini),
            Protocol::Messages => Err(self.unsupported("embedding requests")),
        }
    }
}

impl Embeddings {
    pub(crate) fn path(self, model: &str) -> Cow<'static, str> {
        match self {
            Self::OpenAi => "embeddings".into(),
            Self::Gemini => gemini::path(model, "batchEmbedContents").into(),
        }
    }

    pub(crate) fn encode(self, request: &EmbedRequest, codec: &Codec) -> Result<Vec<u8>> {
        if request.inputs.iter().any(String::is_empty) {
            return Err(Error::invalid_request("an empty text cannot be embedded"));
        }
        let dimensions = request.dimensions.into();
        let mut fields = match self {
            Self::OpenAi => object([
                ("model", request.model.as_str().into()),
                ("encoding_format", codec.server.base64_embeddings.then_some("base64").into()),
                (if codec.server.output_dimension { "output_dimension" } else { "dimensions" }, dimensions),
            ]),
            Self::Gemini => {
                object([("model", gemini::resource(&request.model).into()), ("outputDimensionality", dimensions)])
            }
        };
        options::merge(&mut fields, codec.options(Some(&request.provider_options)).unwrap_or_default());
        let mut out = Writer::with_capacity(request.inputs.iter().map(|text| text.len() + 16).sum::<usize>() + 256);
        match self {
            Self::OpenAi => out.raw("{").fields(&fields).next().raw(r#""input":["#),
            Self::Gemini => out.raw(r#"{"requests":["#),
        };
        for text in &request.inputs {
            match self {
                Self::OpenAi => out.next().string(text),
                Self::Gemini => {
                    out.next().raw(r#"{"content":{"parts":[{"text":"#).string(text).raw("}]}").fields(&fields).raw("}")
                }
            };
        }
        out.raw("]}");
        Ok(out.into_bytes())
    }

    /// Reads the vectors of `inputs` texts, in their order.
    pub(crate) fn decode(self, body: &[u8], inputs: usize) -> Result<EmbedResponse> {
        self.read(body, inputs).map_err(|why| match failure::is_error(body) {
            true => failure::in_band(body),
            false => failure::unreadable(ErrorCode::InvalidResponse, "the embeddings response", why, body),
        })
    }

    fn read(self, body: &[u8], inputs: usize) -> Decoded<EmbedResponse> {
        let (mut vectors, mut position) = (vec![Vec::new(); inputs], 0);
        let (mut input_tokens, mut scratch) = (None, Vec::new());
        let mut row = |json: &mut Reader<'_>| {
            let (mut index, mut vector) = (None, Vec::new());
            json.object(|json, key| match key {
                b"index" => json.count().map(|count| index = count),
                b"embedding" | b"values" => read_vector(json, &mut scratch).map(|read| vector = read),
                _ => json.skip(),
            })?;
            let index = index.map_or(position, |index| usize::try_from(index).unwrap_or(usize::MAX));
            position += 1;
            let slot = vectors.get_mut(index).filter(|slot| slot.is_empty());
            *slot.ok_or_else(|| Malformed::new(format!("vector {index} is repeated, or has no input")))? = vector;
            Ok(())
        };
        Reader::document(body, |json, key| match (self, key) {
            (Self::OpenAi, b"data") | (Self::Gemini, b"embeddings") => json.array(&mut row),
            (Self::OpenAi, b"usage") => usage::read(json).map(|usage| input_tokens = usage.input_tokens),
            (Self::Gemini, b"usageMetadata") => {
                json.tree::<Value>().map(|usage| input_tokens = usage.get("promptTokenCount").and_then(Value::as_u64))
            }
            _ => json.skip(),
        })?;
        let length = vectors.first().map_or(0, Vec::len);
        if let Some(index) = vectors.iter().position(|vector| vector.is_empty() || vector.len() != length) {
            return Err(Malformed::new(format!("vector {index} of {inputs} is missing, or of another length")));
        }
        Ok(EmbedResponse::new(vectors, input_tokens.map_or_else(Usage::unreported, |tokens| Usage::new(tokens, 0))))
    }
}

/// Reads decimals, or little-endian `f32`s in Base64. Servers may answer with either, whichever was asked for.
fn read_vector(json: &mut Reader<'_>, scratch: &mut Vec<u8>) -> Decoded<Vec<f32>> {
    let mut vector = Vec::new();
    if json.at_string()? {
        scratch.clear();
        let decoded = base64_simd::STANDARD.decode_append(json.text()?, scratch);
        let (Ok(()), (floats, [])) = (decoded, scratch.as_chunks()) else {
            return Err(Malformed::new("a vector is not 32-bit numbers in Base64"));
        };
        vector.extend(floats.iter().map(|bytes| f32::from_le_bytes(*bytes)));
    } else {
        json.array(|json| json.float().map(|number| vector.push(number as f32)))?;
        vector.shrink_to_fit();
    }
    // No early exit, so that the loop is vectorised.
    if !vector.iter().fold(true, |finite, number| finite & number.is_finite()) {
        return Err(Malformed::new("a vector holds a number that is not finite"));
    }
    Ok(vector)
}
