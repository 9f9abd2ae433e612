use std::sync::{Mutex, PoisonError};

use reqwest::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use reqwest::{Method, Request, Url};

use crate::error::{Error, Result};
use crate::secret::{Redactor, Secret, basic_credentials, is_credential_in_http};

/// Where requests go, and the headers that they all have.
pub(crate) struct Destination {
    /// Ends in a slash, and holds no user name or password.
    pub(crate) base_url: Url,
    headers: HeaderMap,
    /// Knows the credentials in the URL and the headers.
    pub(crate) redactor: Redactor,
    /// The name of a credential that does not travel in `Authorization`.
    pub(crate) loose_credential: Option<String>,
    /// Most requests go where the last one went, and parsing a URL is a fair part of a small call.
    last: Mutex<Option<(String, Url)>>,
}

impl Destination {
    pub(crate) fn new(base_url: &str, headers: &[(String, Secret)], query: &[(String, Secret)]) -> Result<Self> {
        // The URL is not quoted, as it may hold a password.
        let invalid = |why: &dyn std::fmt::Display| Error::configuration(format!("the base URL is not valid: {why}"));
        let mut url = Url::parse(base_url.trim()).map_err(|why| invalid(&why))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"it must start with http:// or https://"));
        }
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        url.set_fragment(None);
        for (name, value) in query {
            url.query_pairs_mut().append_pair(name, value.expose());
        }
        let mut destination = Self {
            base_url: url.clone(),
            headers: HeaderMap::from_iter([
                (ACCEPT_ENCODING, HeaderValue::from_static("identity")),
                (CONTENT_TYPE, HeaderValue::from_static("application/json")),
                (USER_AGENT, HeaderValue::from_static(concat!("backstay/", env!("CARGO_PKG_VERSION")))),
            ]),
            redactor: Redactor::default().with_url(url.as_str()),
            loose_credential: None,
            last: Mutex::default(),
        };
        if let Some(basic) = basic_credentials(&url) {
            destination.set_header(AUTHORIZATION.as_str(), &format!("Basic {basic}"))?;
            let _ = (destination.base_url.set_username(""), destination.base_url.set_password(None));
        }
        for (name, _) in url.query_pairs().filter(|(name, _)| is_credential_in_http(name)) {
            destination.note_credential(&name);
        }
        headers.iter().try_for_each(|(name, value)| destination.set_header(name, value.expose()))?;
        Ok(destination)
    }

    /// Sets a header that is a credential whatever its name.
    pub(crate) fn set_secret_header(&mut self, name: &str, value: &Secret) -> Result<()> {
        self.redactor = self.redactor.with_value(value.expose());
        self.insert_header(name, value.expose(), true)
    }

    /// A request to `path`, which is relative to the base URL and may have a query of its own.
    pub(super) fn post(&self, path: &str) -> Result<Request> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let url = match &*last {
            Some((known, url)) if known == path => url.clone(),
            _ => last.insert((path.to_owned(), self.join(path)?)).1.clone(),
        };
        drop(last);
        let mut request = Request::new(Method::POST, url);
        *request.headers_mut() = self.headers.clone();
        Ok(request)
    }

    fn join(&self, path: &str) -> Result<Url> {
        let invalid = |why| Error::invalid_request(format!("the model's name does not fit in a URL: {why}"));
        let mut url = self.base_url.join(&format!("./{path}")).map_err(invalid)?;
        let query = [url.query(), self.base_url.query()].into_iter().flatten().collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Ok(url)
    }

    fn set_header(&mut self, name: &str, value: &str) -> Result<()> {
        let is_credential = is_credential_in_http(name);
        if is_credential {
            self.redactor = self.redactor.with_header(name, value);
        }
        self.insert_header(name, value, is_credential)
    }

    fn insert_header(&mut self, name: &str, value: &str, is_credential: bool) -> Result<()> {
        // A name that is not valid may be a whole header with its secret, so it is not quoted.
        let header = HeaderName::try_from(name).map_err(|_| Error::configuration("a header's name is not valid"))?;
        let invalid = |_| Error::configuration(format!("the value of the header {name} is not valid"));
        let mut encoded = HeaderValue::try_from(value.trim()).map_err(invalid)?;
        if is_credential {
            encoded.set_sensitive(true);
            self.note_credential(name);
        }
        self.headers.insert(header, encoded);
        Ok(())
    }

    fn note_credential(&mut self, name: &str) {
        if !name.eq_ignore_ascii_case(AUTHORIZATION.as_str()) {
            self.loose_credential.get_or_insert_with(|| name.to_ascii_lowercase());
        }
    }
}
