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
        parts
            .extend(line.split_whitespace().filter(|word| word.contains("://") || word.contains('@')).flat_map(of_url));
        parts.extend(of_settings(line));
    }
    if !value.contains('\n') {
        parts.extend(generated_runs(value).map(str::to_owned));
    }
    // As in `ada:PASSWORD`.
    if let Some((_, password)) = value.split_once(':')
        && !value.contains([' ', '\n', '/', '@', '"'])
    {
        parts.extend(if_plausible("password", password).map(str::to_owned));
    }
    if let Ok(document) = serde_json::from_str(value) {
        add_fields("", &document, &mut parts);
    }
    parts
}

/// The long runs of letters and digits, mixed as in a generated token. No quoting or escaping changes them.
fn generated_runs(value: &str) -> impl Iterator<Item = &str> {
    let is_mixed =
        |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(|c: char| !c.is_ascii_digit());
    value.split(|c: char| !c.is_ascii_alphanumeric()).filter(move |run| run.len() >= LONG && is_mixed(run))
}

/// `value`, if its name says that it is a credential and it is too long to be a placeholder or a flag.
pub(super) fn if_plausible<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let shortest = if is_password(name) { SHORT } else { LONG };
    Some(value.trim()).filter(|value| value.len() >= shortest)
}

/// The credentials in a URL: before its `@`, and in query parameters that are named like one.
pub(super) fn of_url(url: &str) -> Vec<String> {
    // In `postgres://ada:123#pass@db`, the standard sees the host `ada`. Only a web URL has an `@` after its host.
    let is_understood = |parsed: &Url| {
        let has_stray_at = parsed.username().is_empty() && parsed.password().is_none() && url.contains('@');
        parsed.has_host() && (!has_stray_at || matches!(parsed.scheme(), "http" | "https"))
    };
    let Some(url) = Url::parse(url.trim()).ok().filter(is_understood) else {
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

/// The credentials among settings such as `host=db password='a b'` or `Server=db;Pwd=x`.
fn of_settings(line: &str) -> impl Iterator<Item = String> {
    const SEPARATORS: [char; 4] = [' ', ';', '&', '?'];
    line.match_indices('=').filter_map(|(at, _)| {
        let name = line.get(..at)?.rsplit(['=', ' ', ';', '&', '?']).next().filter(|name| is_credential(name))?;
        let rest = line.get(at + 1..)?;
        let value = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest.split(quote).nth(1)?,
            _ => rest.split(SEPARATORS).next()?,
        };
        if_plausible(name, value).map(str::to_owned)
    })
}

/// Adds the credentials in a JSON field of this name, such as the `private_key` of a service account's file.
fn add_fields(name: &str, field: &Value, parts: &mut Vec<String>) {
    match field {
        Value::String(text) if is_credential(name) => {
            parts.extend(if_plausible(name, text).into_iter().flat_map(of_value))
        }
        Value::Array(items) => items.iter().for_each(|item| add_fields(name, item, parts)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| add_fields(name, field, parts)),
        _ => {}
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
