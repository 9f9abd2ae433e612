//! What every request passes before it is routed: its host, its origin, its token, its size and its pace.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::connections::OwnAddress;
use super::problem::{Answer, Problem};
use super::{App, dashboard};

/// Room for a prompt that fills the largest context window.
const LARGEST_BODY: usize = 8 << 20;
const TIME_FOR_BODY: Duration = Duration::from_secs(30);
/// Until the response begins. A stream then lasts as long as it is read.
const TIME_TO_ANSWER: Duration = Duration::from_secs(60);

const ON_EVERY_RESPONSE: [(&str, &str); 6] = [
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = admit(&app, request, next).await.into_response();
    for (name, value) in ON_EVERY_RESPONSE {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

async fn admit(app: &App, request: Request, next: Next) -> Answer<Response> {
    check_host_and_origin(app, &request)?;
    if !may_enter(app, &request) {
        return match request.uri().path() {
            "/" => Ok((StatusCode::UNAUTHORIZED, dashboard::page()?).into_response()),
            _ => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "send the token from the .token file beside the store, as `Authorization: Bearer TOKEN`",
            )),
        };
    }
    let (head, body) = request.into_parts();
    let body = if head.uri.path() == "/healthz" { Body::empty() } else { whole(body).await? };
    let answer = tokio::time::timeout(TIME_TO_ANSWER, next.run(Request::from_parts(head, body))).await;
    answer.map_err(|_| Problem::new(StatusCode::GATEWAY_TIMEOUT, "the server did not answer within a minute"))
}

fn may_enter(app: &App, request: &Request) -> bool {
    let path = request.uri().path();
    let credentials = text(request, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let pass = path.strip_prefix("/assets/").and_then(|rest| rest.split_once('/'));
    path == "/healthz"
        || credentials
            .is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && app.token.is(token.trim()))
        || pass.is_some_and(|(pass, _)| app.assets_pass.is(pass))
}

/// A page of another site reaches this port under that site's name, or with that site as its origin.
fn check_host_and_origin(app: &App, request: &Request) -> Answer<()> {
    let authority = text(request, header::HOST).unwrap_or_default();
    let own = request.extensions().get::<OwnAddress>().map(|own| own.0);
    let is_listed = |name: &String| app.hosts.contains(name);
    let is_ours = |name: String| match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_loopback() || address.is_unspecified() || Some(address) == own => true,
        _ => name == "localhost" || is_listed(&name),
    };
    if !host_of(authority).is_some_and(is_ours) {
        let message = "this server does not answer to that host name; list it with --allow-host";
        return Err(Problem::new(StatusCode::FORBIDDEN, message));
    }
    if request.headers().contains_key(header::ORIGIN) {
        let origin = text(request, header::ORIGIN).and_then(|origin| Some(origin.split_once("://")?.1));
        // A proxy may have replaced the host that the browser named.
        let is_same = |origin: &str| {
            origin.eq_ignore_ascii_case(authority) || host_of(origin).is_some_and(|name| is_listed(&name))
        };
        if !origin.is_some_and(is_same) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "pages of other origins may not call this server"));
        }
    }
    Ok(())
}

/// The host of `HOST`, `HOST:PORT` or a URL, in lower case.
pub fn host_of(text: &str) -> Option<String> {
    let authority = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
    Some(authority.parse::<Authority>().ok()?.host().to_ascii_lowercase())
}

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

async fn whole(body: Body) -> Answer<Body> {
    let too_large = || {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is broken, or over {} MiB", LARGEST_BODY >> 20))
    };
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(TIME_FOR_BODY, axum::body::to_bytes(body, LARGEST_BODY)).await {
        Ok(bytes) => bytes.map(Body::from).map_err(|_| too_large()),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive")),
    }
}
