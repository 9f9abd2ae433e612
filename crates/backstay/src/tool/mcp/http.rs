//! A server behind streamable HTTP.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::transport::common::client_side_sse::FixedInterval;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};

use super::LARGEST_MESSAGE;
use super::fault::causes;
use crate::error::{Error, Result};
use crate::secret::{Redactor, Secret};
use crate::transport::{Network, usual_client};

#[derive(Clone)]
pub(super) struct HttpServer {
    /// Without the path and the query, where some services put a key.
    pub(super) origin: String,
    pub(super) redactor: Redactor,
    client: reqwest::Client,
    config: StreamableHttpClientTransportConfig,
}

impl HttpServer {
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
