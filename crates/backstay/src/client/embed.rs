use super::Client;
use super::call::{Call, Next};
use super::generate::tokens_in;
use crate::call::{EmbedRequest, EmbedResponse, Operation};
use crate::error::{Error, ErrorCode, Result};

impl Client {
    /// Gives one vector for each text, in order, in as many requests as the provider's limits call for.
    ///
    /// Each request has its own retries. None falls back, since vectors of different models cannot be compared.
    pub async fn embed(&self, mut request: EmbedRequest) -> Result<EmbedResponse> {
        request.validate()?;
        if request.inputs.is_empty() {
            return Ok(EmbedResponse::default());
        }
        let mut call = Call::start(self, Operation::Embeddings, &request.model.as_str().into(), &request.control, None);
        let (most_inputs, most_bytes) = (call.provider().max_embed_inputs(), call.provider().max_embed_bytes());
        let mut embeddings: Vec<Vec<f32>> = Vec::with_capacity(request.inputs.len());
        let mut texts = std::mem::take(&mut request.inputs).into_iter();
        loop {
            let count = fitting(texts.as_slice(), most_inputs, most_bytes);
            request.inputs = texts.by_ref().take(count).collect();
            let part = embed_part(&mut call, &request, embeddings.first().map(Vec::len)).await?;
            embeddings.extend(part.embeddings);
            if texts.as_slice().is_empty() {
                return Ok(EmbedResponse::new(embeddings, call.succeeded(part.usage)));
            }
            call.part_succeeded(part.usage);
        }
    }
}

/// How many of `texts` go in the next request: at least one.
fn fitting(texts: &[String], most_inputs: usize, most_bytes: usize) -> usize {
    let mut bytes = 0;
    let fits = |text: &&String| {
        bytes += text.len();
        bytes <= most_bytes
    };
    texts.iter().take(most_inputs).take_while(fits).count().max(1)
}

async fn embed_part(call: &mut Call, request: &EmbedRequest, length: Option<usize>) -> Result<EmbedResponse> {
    loop {
        call.admit(&|| tokens_in(request.inputs.iter().map(String::len).sum())).await?;
        let attempt = call.attempt();
        let work = async { checked(call.provider().embed(request, &attempt).await?, request, length) };
        match call.perform("the provider did not answer", work).await {
            Ok(response) => return Ok(response),
            Err(error) => call.recover(error, Next::AsClassified)?,
        };
    }
}

/// `length` is that of the vectors in the call's earlier parts.
fn checked(response: EmbedResponse, request: &EmbedRequest, length: Option<usize>) -> Result<EmbedResponse> {
    let (vectors, texts) = (&response.embeddings, request.inputs.len());
    let asked = request.dimensions.map(|length| length as usize);
    let length = asked.or(length).or(vectors.first().map(Vec::len)).unwrap_or(0);
    let message = match vectors.iter().find(|vector| vector.len() != length) {
        _ if vectors.len() != texts => format!("the provider gave {} vectors for {texts} texts", vectors.len()),
        Some(odd) => format!("the provider gave a vector of {} numbers, where {length} are expected", odd.len()),
        None if length == 0 => "the provider gave empty vectors".to_owned(),
        None => return Ok(response),
    };
    let mut error = Error::new(ErrorCode::InvalidResponse, message);
    error.context.usage = Some(response.usage);
    Err(error)
}
