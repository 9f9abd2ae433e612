//! How a sealed value names a secret, so that another process finds it again and a changed secret is noticed.
//!
//! Whoever reads the store could test guesses of a PIN or a password against a plain hash of it. So the fingerprint of a
//! short secret is keyed with a long one, such as the provider's key, which that reader does not have.

use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64;

use super::pattern::Kind;
use super::{LONG, Redactor};

/// A secret with this many bytes is taken to be generated, and so beyond guessing.
const UNGUESSABLE: usize = 20;

/// The key for an agent that has no long secret. What is sealed with it opens only in this process.
static PROCESS_KEY: LazyLock<String> = LazyLock::new(|| uuid::Uuid::now_v7().to_string());

/// Each fingerprint that `secret` may have been sealed with. A new seal takes the first.
pub(super) fn fingerprints(secret: &str, redactor: &Redactor) -> Vec<u32> {
    if secret.len() >= UNGUESSABLE {
        return vec![fingerprint("", secret)];
    }
    let declared = redactor.patterns.iter().filter(|pattern| pattern.kind != Kind::Possible);
    let keys = declared.map(|pattern| pattern.secret.expose()).filter(|key| key.len() >= UNGUESSABLE);
    let is_easy_to_guess = secret.len() < LONG || secret.bytes().all(|byte| byte.is_ascii_digit());
    let last_resort = if is_easy_to_guess { PROCESS_KEY.as_str() } else { "" };
    keys.chain([last_resort]).map(|key| fingerprint(key, secret)).collect()
}

/// 24 bits are enough to tell a changed secret from the same one.
fn fingerprint(key: &str, secret: &str) -> u32 {
    (xxh3_64([key, secret].concat().as_bytes()) >> 40) as u32
}
