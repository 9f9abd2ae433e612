//! The dashboard's files, built into the binary.
//!
//! The page is also the answer to a browser without a token. Its script asks for one, trades it for the path of the
//! other files, and keeps it in the origin's storage: a cookie would go to every server on the same host.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

use super::App;
use super::problem::{Answer, Problem};
use super::token::Token;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "dom.js",
    "format.js",
    "layout.css",
    "pages/job.js",
    "pages/jobs.js",
    "pages/overview.js",
    "pages/run.js",
    "pages/runs.js",
    "pages/waiting.js",
    "parts.css",
    "parts.js",
    "run/actions.js",
    "run/follow.js",
    "run/requests.js",
    "run/spans.js",
    "run/timeline.js",
    "shell.js",
    "timeline.css",
];

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/", get(async || page())).route("/assets/{pass}/{*name}", get(file))
}

pub fn page() -> Answer<Response> {
    let nonce = Token::random()?;
    let nonce = nonce.expose();
    let (style, script) = (include_str!("assets/base.css"), include_str!("assets/sign-in.js"));
    let inline =
        format!(r#"<style nonce="{nonce}">{style}</style><script type="module" nonce="{nonce}">{script}</script>"#);
    // With no Trusted Types policy, the browser refuses every way of turning a string into markup.
    let policy = format!(
        "default-src 'none'; script-src 'self' 'nonce-{nonce}'; style-src 'self' 'nonce-{nonce}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let page = include_str!("assets/index.html").replace("<!-- inline -->", &inline);
    Ok(([(header::CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response())
}

async fn file(Path((_pass, name)): Path<(String, String)>) -> Answer<Response> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name).ok_or_else(|| Problem::missing("no such file"))?;
    let media_type = if name.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    // The path is new with each start of the server.
    let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "private, max-age=86400, immutable")];
    Ok((headers, *text).into_response())
}
