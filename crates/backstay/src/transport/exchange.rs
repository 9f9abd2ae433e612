//! One request and the head of its response.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::Response;
use reqwest::header::{HeaderMap, HeaderName};

use super::HttpProvider;
use crate::call::{Attempt, ChatResponse};
use crate::error::{Error, ErrorCode, Result};
use crate::secret::{Redactor, Secret};
use crate::wire::{Codec, failure, limits};

const LONGEST_MESSAGE: usize = 2 << 10;
const LONGEST_RAW_BODY: usize = 8 << 10;

/// What any error of an exchange is told with, and cleaned with.
pub(super) struct Exchange {
    codec: Arc<Codec>,
    status: Option<u16>,
    request_id: Option<String>,
    /// The provider's and the caller's. They are joined only when there is an error to clean.
    redactors: [Redactor; 2],
    /// A key that was used in place of a fixed one.
    attempt_key: Option<Secret>,
}

impl Exchange {
    pub(super) fn stamp(&self, response: &mut ChatResponse) {
        if self.request_id.is_some() {
            response.request_id.clone_from(&self.request_id);
        }
    }

    #[cold]
    pub(super) fn explain(&self, mut error: Error) -> Error {
        error.provider = Some(self.codec.provider.clone());
        error.status = self.status;
        error.request_id.clone_from(&self.request_id);
        let [own, callers] = &self.redactors;
        let key = self.attempt_key.as_ref().map_or("", Secret::expose);
        // Redacting comes first, as half a secret would not be found.
        let mut error = error.redacted(&own.and(callers).with_api_key(key));
        cut(&mut error.message, LONGEST_MESSAGE);
        error.raw_body.iter_mut().for_each(|body| cut(body, LONGEST_RAW_BODY));
        error
    }
}

fn cut(text: &mut String, longest: usize) {
    if text.len() > longest {
        text.truncate(text.floor_char_boundary(longest));
        text.push('…');
        text.shrink_to_fit();
    }
}

impl HttpProvider {
    /// Posts `body`, and resolves when the head of a successful response is in.
    pub(super) async fn send(
        &self,
        path: &str,
        body: Vec<u8>,
        attempt: &Attempt,
        callers_secrets: &Redactor,
    ) -> Result<(Response, Exchange)> {
        let mut exchange = Exchange {
            codec: self.codec.clone(),
            status: None,
            request_id: None,
            redactors: [self.credentials.redactor(), callers_secrets.clone()],
            attempt_key: None,
        };
        let posted = async {
            let mut request = self.destination.post(path)?;
            exchange.attempt_key = self.credentials.sign(request.headers_mut(), attempt.api_key.as_ref()).await?;
            self.http.execute(request, self.buffer.lend(body), attempt.connect_timeout).await
        };
        let mut response = match posted.await {
            Ok(response) => response,
            Err(error) => return Err(exchange.explain(error)),
        };
        let status = response.status();
        exchange.status = Some(status.as_u16());
        exchange.request_id = request_id(response.headers());
        if status.is_success() {
            return Ok((response, exchange));
        }
        // The status says enough, so a body that breaks off is used as far as it came.
        let mut body = Vec::new();
        while body.len() < limits::ERROR_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let headers = response.headers();
        let error = failure::from_status(status.as_u16(), &|name| headers.get(name)?.to_str().ok(), &body);
        let mut error = exchange.explain(error);
        if error.code == ErrorCode::AuthFailed && attempt.api_key.is_none() {
            // Added after the cut, so that a long message does not lose it.
            error.message = format!("{} ({})", error.message, self.credentials.advice);
        }
        Err(error)
    }
}

fn request_id(headers: &HeaderMap) -> Option<String> {
    static NAMES: [HeaderName; 4] = [
        HeaderName::from_static("x-request-id"),
        HeaderName::from_static("request-id"),
        HeaderName::from_static("mistral-correlation-id"),
        HeaderName::from_static("apim-request-id"),
    ];
    NAMES.iter().find_map(|name| headers.get(name)?.to_str().ok()).map(str::to_owned)
}

/// The whole body, unless it is larger than `limit`.
pub(super) async fn read_whole(mut response: Response, limit: usize) -> Result<Bytes> {
    let too_large = || Error::new(ErrorCode::InvalidResponse, limits::exceeded("the response", limit));
    let announced = response.content_length().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    if announced > Some(limit) {
        return Err(too_large());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.is_empty() && Some(chunk.len()) == announced {
            return Ok(chunk);
        }
        if body.len() + chunk.len() > limit {
            return Err(too_large());
        }
        body.reserve(announced.unwrap_or(0).saturating_sub(body.len()));
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// The error for a connection that failed while the body was read.
pub(super) fn broken(error: reqwest::Error) -> Error {
    super::connect::failed("the connection broke during the response", error)
}
