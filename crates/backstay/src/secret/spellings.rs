//! How common encoders write a secret. A sealed value names one of these spellings, to write the secret back as it was.

use percent_encoding::percent_encode_byte;
use serde_json::Value;

use super::SHORT;

/// The signs that URL encoders leave alone: RFC 3986's, Python's `quote`, JavaScript's `encodeURIComponent` and
/// `encodeURI`, HTML forms, PHP's `urlencode`, and none.
const UNESCAPED_IN_URLS: [&str; 7] = ["-._~", "-._~/", "-._~!'()*", "-._~!'()*#$&+,/:;=?@", "-._*", "-._", ""];

/// The spellings of `secret`. Journals name a spelling by its position, so new ones go at the end.
pub(super) fn spellings(secret: &str) -> Vec<String> {
    let json_dialects: [fn(char) -> bool; 3] = [
        |_| false,
        |c| !c.is_ascii(),                // Python
        |c| matches!(c, '<' | '>' | '&'), // Go
    ];
    let mut all = vec![secret.to_owned(), url_escaped(secret, UNESCAPED_IN_URLS[0], false)];
    for needs_unicode_escape in json_dialects {
        let once = json_escaped(secret, needs_unicode_escape);
        let slashed = once.replace('/', "\\/"); // PHP
        let twice = [&once, &slashed].map(|text| json_escaped(text, needs_unicode_escape));
        all.extend(twice.into_iter().chain([slashed, once]));
    }
    all.push(unquoted(&format!("{secret:?}")).to_owned()); // Rust, as in the message of an `unwrap`
    if secret.len() >= SHORT {
        all.extend(in_base64(secret));
    }
    for unescaped in UNESCAPED_IN_URLS {
        for is_lower_case in [false, true] {
            let in_url = url_escaped(secret, unescaped, is_lower_case);
            all.extend([in_url.replace("%20", "+"), in_url]);
        }
    }
    all
}

/// Base64 takes three bytes at a time, so `secret` has three spellings in each alphabet, by where in a longer text it
/// begins. Each leaves out the characters at its ends that also hold bits of the bytes around it.
pub(super) fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    [&base64_simd::STANDARD, &base64_simd::URL_SAFE].into_iter().flat_map(move |alphabet| {
        ["", " ", "  "].map(|before| {
            let encoded = alphabet.encode_to_string([before, secret].concat());
            let own = (before.len() * 4).div_ceil(3)..(before.len() + secret.len()) * 4 / 3;
            encoded.get(own).unwrap_or_default().to_owned()
        })
    })
}

/// `secret` as the `base64` command writes it, in lines of 76 characters.
pub(super) fn in_wrapped_base64(secret: &str) -> Option<String> {
    let encoded = in_base64(secret).next()?;
    let lines: Vec<_> = encoded.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
    Some(lines.join("\n"))
}

/// If `spelling` is Base64, what the characters around it depend on: the length of `secret` modulo three, and the
/// bits at its ends that those characters may hold. Only a secret with the same joints can take its place.
pub(super) fn base64_joints(secret: &str, spelling: &str) -> Option<[usize; 3]> {
    let first = secret.bytes().next()?;
    let last = secret.bytes().next_back()?;
    let joints = [secret.len() % 3, usize::from(first >> 4), usize::from(last & 0xf)];
    in_base64(secret).any(|text| text == spelling).then_some(joints)
}

/// `text` as it stands between the quotes of a JSON string.
pub(super) fn in_json_string(text: &str) -> String {
    unquoted(&Value::from(text).to_string()).to_owned()
}

fn url_escaped(text: &str, unescaped: &str, is_lower_case: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        match percent_encode_byte(byte) {
            _ if byte.is_ascii_alphanumeric() || unescaped.as_bytes().contains(&byte) => escaped.push(byte.into()),
            escape if is_lower_case => escaped.push_str(&escape.to_ascii_lowercase()),
            escape => escaped.push_str(escape),
        }
    }
    escaped
}

fn json_escaped(text: &str, needs_unicode_escape: fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in in_json_string(text).chars() {
        match needs_unicode_escape(c) {
            true => escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            false => escaped.push(c),
        }
    }
    escaped
}

fn unquoted(quoted: &str) -> &str {
    quoted.get(1..quoted.len() - 1).unwrap_or_default()
}
