//! The parts of a value that are secret on their own, because programs print them without the rest.

use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde_json::Value;

use super::names::{is_credential, is_credential_in_http, is_password};
use super::{LONG, REDACTED, SHORT};

/// The words that come before the token in an `Authorization` header.
const SCHEMES: [&str; 5] = ["apikey", "basic", "bearer", "key", "token"];

/// `value` without the white space around it, and each of its parts that would give it away.
pub(super) fn of_value(value: &str) -> Vec<String> {
    let value = value.trim();
    let mut parts = vec![value.to_owned()];
    for line in value.lines().map(str::trim) {
        if line.len() >= LONG {
            parts.push(line.to_owned());
        }
        if let Some((scheme, token)) = line.split_once(' ')
            && SCHEMES.iter().any(|known| known.eq_ignore_ascii_case(scheme))
            && !token.trim().contains(' ')
        {
            parts.push(token.trim().to_owned());
        }
        parts.extend(line.split_whitespace().filter(|word| word.contains("://")).flat_map(of_url));
        parts.extend(of_settings(line));
    }
    if let Ok(document @ Value::Object(_)) = serde_json::from_str(value) {
        add_fields(&document, &mut parts);
    }
    parts
}

/// `value`, if its name says that it is a credential and it is too long to be a placeholder or a flag.
pub(super) fn if_plausible<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let shortest = if is_password(name) { SHORT } else { LONG };
    Some(value.trim()).filter(|value| value.len() >= shortest)
}

/// The credentials in a URL: before its `@`, and in query parameters that are named like one.
pub(super) fn of_url(url: &str) -> Vec<String> {
    let Some(url) = Url::parse(url.trim()).ok().filter(Url::has_host) else {
        // Other programs take URLs that the standard does not: with no scheme, several hosts or an unescaped password.
        let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
        let password = after_scheme.rsplit_once('@').and_then(|(user_info, _)| user_info.split_once(':'));
        return password.into_iter().flat_map(|(_, password)| [password.to_owned(), decoded(password)]).collect();
    };
    // With no password, the user name is the token.
    let credential = url.password().or_else(|| if_plausible("user", url.username()));
    let mut parts: Vec<_> = credential.into_iter().flat_map(|text| [text.to_owned(), decoded(text)]).collect();
    parts.extend(basic_credentials(&url).filter(|header| header.len() >= LONG));
    for (name, value) in url.query_pairs().filter(|(name, _)| is_credential_in_http(name)) {
        parts.extend(if_plausible(&name, &value).map(str::to_owned));
    }
    parts
}

/// The other places where services put a token in a URL: its user name, its path and any query parameter.
pub(super) fn possible_in_url(url: &str) -> Vec<String> {
    /// Longer than the words of an ordinary path.
    const SHORTEST_SEGMENT: usize = 20;
    let Ok(url) = Url::parse(url.trim()) else { return Vec::new() };
    let mut parts = vec![decoded(url.username()), decoded(url.path().trim_end_matches('/'))];
    parts.extend(url.path().split('/').filter(|segment| segment.len() >= SHORTEST_SEGMENT).map(decoded));
    parts.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
    parts.retain(|part| part.len() >= LONG);
    parts
}

/// The credentials among settings such as `host=db password=x` or `Server=db;Password=x`.
fn of_settings(line: &str) -> impl Iterator<Item = String> {
    let settings = line.split([' ', ';', '&', '?']).filter_map(|setting| setting.split_once('='));
    let credentials = settings.filter(|(name, _)| is_credential(name));
    credentials.filter_map(|(name, value)| if_plausible(name, value.trim_matches(['"', '\''])).map(str::to_owned))
}

/// Adds the credentials in a JSON document, such as the `private_key` of a service account's file.
fn add_fields(document: &Value, parts: &mut Vec<String>) {
    for (name, field) in document.as_object().into_iter().flatten() {
        match field {
            Value::String(text) if is_credential(name) => {
                parts.extend(if_plausible(name, text).into_iter().flat_map(of_value));
            }
            _ => add_fields(field, parts),
        }
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The URL's user name and password, as a `Basic` header has them.
pub(crate) fn basic_credentials(url: &Url) -> Option<String> {
    let pair = format!("{}:{}", decoded(url.username()), decoded(url.password().unwrap_or_default()));
    (pair != ":").then(|| base64_simd::STANDARD.encode_to_string(pair))
}

/// A database's `url` without its password, for a command that the user may paste. `None` if it cannot be parsed.
pub fn without_password(url: &str) -> Option<String> {
    let mut url = Url::parse(url).ok()?;
    if url.password().is_some() {
        url.set_password(None).ok()?;
    }
    let parameters = url.query().into_iter().flat_map(|query| query.split('&'));
    let kept: Vec<_> =
        parameters.filter(|pair| !is_password(&decoded(pair.split('=').next().unwrap_or(pair)))).collect();
    url.set_query(Some(kept.join("&")).filter(|query| !query.is_empty()).as_deref());
    // A password with an unescaped `/`, `?` or `#` is parsed as the start of some other part.
    let after_host = [url.path(), url.query().unwrap_or_default(), url.fragment().unwrap_or_default()];
    (!after_host.iter().any(|part| part.contains('@'))).then(|| url.to_string())
}

/// `url` without its user name, password, query and fragment. A URL that has none of them stays as it was written.
pub fn without_credentials(url: &str) -> String {
    let Some(parsed) = Url::parse(url).ok().filter(Url::has_host) else { return REDACTED.to_owned() };
    let mut bare = parsed.clone();
    // These fail only for a URL that cannot have a user name.
    let _ = bare.set_username("");
    let _ = bare.set_password(None);
    bare.set_query(None);
    bare.set_fragment(None);
    match bare.path() {
        _ if bare == parsed => url.to_owned(),
        "/" => bare.as_str().trim_end_matches('/').to_owned(),
        _ => bare.into(),
    }
}
