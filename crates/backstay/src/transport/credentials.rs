use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::BoxFuture;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::error::{Error, ErrorCode, Result};
use crate::secret::{Redactor, Secret};

/// Where a provider's key comes from.
#[derive(Clone)]
pub(crate) enum Key {
    Absent,
    Fixed(Secret),
    /// Asked before each attempt.
    Rotating(Arc<dyn Fn() -> BoxFuture<'static, Result<Secret>> + Send + Sync>),
}

/// The header in which a provider takes its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyHeader {
    Bearer,
    Named(&'static str),
}

/// Puts the key on each request.
pub(crate) struct Credentials {
    key: Key,
    header: KeyHeader,
    /// A fixed key's header, made once.
    fixed: Option<(HeaderName, HeaderValue)>,
    /// What to do when the server refuses the key.
    pub(super) advice: String,
    /// Knows the fixed key, and the secrets in the URL and the headers.
    fixed_secrets: Redactor,
    /// The latest rotating keys, newest first. A key stays valid for a while after the next one is given out.
    rotated: Mutex<VecDeque<(Secret, Redactor)>>,
}

impl Credentials {
    const ROTATED_KEYS_KEPT: usize = 4;

    pub(crate) fn new(key: Key, header: KeyHeader, advice: String, redactor: Redactor) -> Result<Self> {
        let (fixed, redactor) = match &key {
            Key::Fixed(key) => {
                let named = |error: Error| Error::new(error.code, format!("{} ({advice})", error.message));
                (Some(header.with(key).map_err(named)?), redactor.with_api_key(key.expose()))
            }
            _ => (None, redactor),
        };
        Ok(Self { key, header, fixed, advice, fixed_secrets: redactor, rotated: Mutex::default() })
    }

    /// Knows the fixed secrets and the latest rotating keys.
    pub(super) fn redactor(&self) -> Redactor {
        if !matches!(self.key, Key::Rotating(_)) {
            return self.fixed_secrets.clone();
        }
        let rotated = self.rotated.lock().unwrap_or_else(PoisonError::into_inner);
        rotated.iter().fold(self.fixed_secrets.clone(), |all, (_, redactor)| all.and(redactor))
    }

    fn remember(&self, key: &Secret) {
        let mut rotated = self.rotated.lock().unwrap_or_else(PoisonError::into_inner);
        if rotated.iter().all(|(known, _)| known.expose() != key.expose()) {
            rotated.push_front((key.clone(), Redactor::default().with_api_key(key.expose())));
            rotated.truncate(Self::ROTATED_KEYS_KEPT);
        }
    }

    /// Adds the key, and gives it back unless it is the fixed one.
    pub(super) async fn sign(&self, headers: &mut HeaderMap, for_this_call: Option<&Secret>) -> Result<Option<Secret>> {
        let attempt_key = match (for_this_call, &self.key) {
            (Some(key), _) => Some(key.clone()),
            (None, Key::Rotating(fetch)) => Some(fetch().await.inspect(|key| self.remember(key))?),
            (None, _) => None,
        };
        let header = attempt_key.as_ref().map(|key| self.header.with(key)).transpose()?;
        if let Some((name, value)) = header.or_else(|| self.fixed.clone()) {
            headers.insert(name, value);
        }
        Ok(attempt_key)
    }
}

impl KeyHeader {
    fn with(self, key: &Secret) -> Result<(HeaderName, HeaderValue)> {
        let refused = |why| Error::new(ErrorCode::AuthFailed, format!("the API key {why}"));
        // A key that was read from a file often ends in a line break.
        let key = Some(key.expose().trim()).filter(|key| !key.is_empty()).ok_or_else(|| refused("is empty"))?;
        let (name, value) = match self {
            Self::Bearer => (AUTHORIZATION, HeaderValue::try_from(format!("Bearer {key}"))),
            Self::Named(name) => (HeaderName::from_static(name), HeaderValue::try_from(key)),
        };
        let mut value = value.map_err(|_| refused("has a character that cannot be sent, such as a line break"))?;
        value.set_sensitive(true);
        Ok((name, value))
    }
}
