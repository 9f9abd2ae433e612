//! A server behind streamable HTTP.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::transport::common::client_side_sse::FixedInterval;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig, StreamableHttpError,
};

use super::LARGEST_MESSAGE;
use super::fault::Fault;
use crate::error::{Error, ErrorCode, Result, chain_text};
use crate::secret::{Redactor, Secret};
use crate::transport::{Network, usual_client};

#[derive(Clone)]
pub(super) struct Remote {
    /// Without the path and the query, where some services put a key.
    pub(super) origin: String,
    pub(super) redactor: Redactor,
    client: reqwest::Client,
    config: StreamableHttpClientTransportConfig,
}

impl Remote {
    /// rmcp's default of 16 would hold a call back, on its own clock, behind other runs' slow ones.
    const MOST_REQUESTS: usize = 1024;

    pub(super) fn new(url: &Secret, headers: &[(String, Secret)], connect_timeout: Duration) -> Result<Self> {
        let bad = |problem: String| Error::configuration(format!("an MCP server's {problem}"));
        let url = Url::parse(url.expose()).map_err(|error| bad(format!("URL is not valid: {error}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(bad("URL must start with http:// or https://".to_owned()));
        }
        let mut redactor = Network::default().proxy_secrets().with_secret_url(url.as_str());
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .max_concurrent_requests(Self::MOST_REQUESTS)
            .max_sse_event_size(LARGEST_MESSAGE)
            .max_json_response_size(LARGEST_MESSAGE)
            // That would send the call a second time.
            .reinit_on_expired_session(false);
        // A broken stream is resumed, which repeats nothing. By default rmcp would try a dead server for ever.
        let mut once = FixedInterval::default();
        once.max_times = Some(1);
        config.retry_config = Arc::new(once);
        for (name, value) in headers {
            let text = value.expose().trim();
            let name = HeaderName::try_from(name).map_err(|_| bad("header has a name that is not valid".to_owned()))?;
            let mut value = HeaderValue::from_str(text).map_err(|_| bad(format!("header `{name}` is not valid")))?;
            value.set_sensitive(true);
            redactor = redactor.with_header(name.as_str(), text);
            config.custom_headers.insert(name, value);
        }
        let client = usual_client(&url)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(connect_timeout)
            // A call that meets a stale pooled connection would have an unknown outcome.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| bad(format!("HTTP client cannot be made: {}", causes(&error))))?;
        Ok(Self { origin: url.origin().ascii_serialization(), redactor, client, config })
    }

    pub(super) fn transport(self) -> StreamableHttpClientTransport<reqwest::Client> {
        StreamableHttpClientTransport::with_client(self.client, self.config)
    }
}

pub(super) fn fault_of(error: &StreamableHttpError<reqwest::Error>) -> Fault {
    match error {
        StreamableHttpError::Client(error) if error.is_connect() => {
            Fault::broken(format!("cannot be reached: {}", causes(error))).refusal()
        }
        StreamableHttpError::Client(error) => Fault::broken(format!("broke the connection: {}", causes(error))),
        StreamableHttpError::HttpStatus(error) => of_status(error.status, ""),
        StreamableHttpError::AuthRequired(_) => of_status(401, ""),
        StreamableHttpError::InsufficientScope(_) => of_status(403, ""),
        StreamableHttpError::SessionExpired => of_status(404, "the session has expired"),
        StreamableHttpError::ResponseBodyTooLarge { .. } => Fault::too_large(),
        StreamableHttpError::UnexpectedServerResponse(text) => match status_in(text) {
            Some((status, body)) => of_status(status, body),
            None => Fault::invalid(format!("broke the protocol: {text}")),
        },
        StreamableHttpError::UnexpectedContentType(kind) => {
            Fault::invalid(format!("answered with {}, which is not MCP", kind.as_deref().unwrap_or("no content type")))
        }
        StreamableHttpError::ReservedHeaderConflict(name) => {
            Fault::new(ErrorCode::Configuration, format!("cannot be sent the header `{name}`, which MCP sets"))
                .refusal()
        }
        other => Fault::broken(format!("broke the connection: {other}")),
    }
}

/// rmcp gives most statuses only as text: "HTTP 401 Unauthorized: " and the body.
fn status_in(text: &str) -> Option<(u16, &str)> {
    let (status, body) = text.strip_prefix("HTTP ")?.split_once(':')?;
    Some((status.get(..3)?.parse().ok()?, body.trim()))
}

fn of_status(status: u16, detail: &str) -> Fault {
    let (code, detail) = match status {
        300..=399 => (ErrorCode::Configuration, "redirects are not followed, so give the final URL"),
        401 | 403 => (ErrorCode::AuthFailed, detail),
        408 => (ErrorCode::Timeout, detail),
        429 => (ErrorCode::RateLimited, detail),
        500.. => (ErrorCode::ProviderServerError, detail),
        _ => (ErrorCode::InvalidRequest, detail),
    };
    let what = format!("answered with HTTP {status}{}{detail}", if detail.is_empty() { "" } else { ": " });
    // A gateway gives a 5xx or a 408 also when the server behind it has acted, and a 303 follows a success.
    let is_refusal = status < 500 && !matches!(status, 303 | 408);
    Fault { code, what, status: Some(status), is_refusal, is_fatal: matches!(status, 400 | 404) }
}

/// Only the causes: reqwest's own message quotes the URL.
fn causes(error: &reqwest::Error) -> String {
    error.source().map(chain_text).unwrap_or_default()
}
