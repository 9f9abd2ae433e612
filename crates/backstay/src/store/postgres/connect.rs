//! Reads a `postgres://` URL, and opens connections to its server.

use std::error::Error as _;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::{fault, tls};
use crate::error::{Error, Result};

/// A connection that is silent for this long is probed, which also keeps it in the tables of a NAT on the way.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);

/// Where a store's database is, and how to log in. It has no `Debug` form, and its `Display` form has no password.
pub(super) struct Server {
    /// One for each host. The driver would try them all under one time-out, which a silent host uses up.
    hosts: Vec<Config>,
    /// The host to try first: the last that took a connection.
    preferred: AtomicUsize,
    tls: MakeRustlsConnect,
}

impl Server {
    /// No error quotes the URL, as it may hold a password.
    pub(super) fn parse(url: &str) -> Result<Self> {
        let invalid = |problem: &str| Error::configuration(format!("the store's URL is not valid: {problem}"));
        // The driver ends the password at the first `@`, and would show the rest of it as the host.
        let (login, address) = url.split_once('@').unwrap_or(("", url));
        let is_in_query = login.split_once('?').is_some_and(|(_, query)| query.contains('='));
        if address.contains('@') || is_in_query {
            return Err(invalid("in a password or a parameter, write `@` as %40 and `?` as %3F"));
        }

        // The driver knows neither `sslrootcert` nor the modes that verify a certificate.
        let query = address.split_once('?').map_or("", |(_, query)| query);
        let without_query = url.strip_suffix(query).unwrap_or(url).trim_end_matches('?');
        let mut ssl_mode = std::env::var("PGSSLMODE").ok();
        let mut root_file = std::env::var("PGSSLROOTCERT").ok();
        let mut for_driver = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let decoded = |value| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match parameter.split_once('=') {
                Some(("sslmode", value)) => ssl_mode = decoded(value),
                Some(("sslrootcert", value)) => root_file = decoded(value),
                _ => for_driver.push(parameter),
            }
        }
        let mut hosts = Vec::new();
        for url in one_for_each_host(without_query) {
            let parsed = format!("{url}?{}", for_driver.join("&")).parse::<Config>();
            let config =
                parsed.map_err(|error| invalid(&error.source().map(ToString::to_string).unwrap_or_default()))?;
            if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
                return Err(invalid("it names no host; its form is postgres://USER@HOST:PORT/DATABASE"));
            }
            hosts.push(config);
        }
        let (mode, tls) = tls::settings(ssl_mode.as_deref(), root_file.as_deref())?;
        for config in &mut hosts {
            fill_in(config.ssl_mode(mode));
        }
        Ok(Self { hosts, preferred: AtomicUsize::new(0), tls })
    }

    /// Opens a connection to the first host that takes writes. Each host has an equal share of `bound`.
    pub(super) async fn connect(&self, bound: Duration) -> Result<Connection> {
        let count = self.hosts.len();
        let share = bound / u32::try_from(count).unwrap_or(u32::MAX).max(1);
        let mut failure = fault::transient("PostgreSQL has no host");
        let mut may_pass = false;
        let in_turn = self.hosts.iter().enumerate().cycle().skip(self.preferred.load(Ordering::Relaxed));
        for (position, config) in in_turn.take(count) {
            let bound = config.get_connect_timeout().map_or(share, |&timeout| timeout.min(share));
            failure = match tokio::time::timeout(bound, config.connect(self.tls.clone())).await {
                Ok(Ok((client, socket))) => {
                    self.preferred.store(position, Ordering::Relaxed);
                    // When the socket fails, so do the client's requests, and their callers report it.
                    let task = tokio::spawn(async { drop(socket.await) });
                    return Ok(Connection { client, _socket: AbortOnDropHandle::new(task) });
                }
                Ok(Err(cause)) => fault::of(&cause),
                Err(_) => fault::transient(format!("PostgreSQL gave no answer in {bound:.1?}")),
            };
            may_pass |= failure.retryable;
        }
        failure.retryable = may_pass;
        Err(failure)
    }
}

/// `url`, which has no query, with each of its hosts alone.
fn one_for_each_host(url: &str) -> Vec<String> {
    let after_login = url.split_once('@').or(url.split_once("://")).map_or(url, |(_, rest)| rest);
    let login = url.strip_suffix(after_login).unwrap_or_default();
    let (hosts, database) = after_login.split_once('/').unwrap_or((after_login, ""));
    hosts.split(',').map(|host| format!("{login}{host}/{database}")).collect()
}

/// Sets what the URL has left open.
fn fill_in(config: &mut Config) {
    if let (None, Some(password)) = (config.get_password(), std::env::var_os("PGPASSWORD")) {
        config.password(password.as_encoded_bytes());
    }
    if config.get_application_name().is_none() {
        config.application_name("backstay");
    }
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(KEEPALIVE_IDLE);
    }
    // This passes over a standby.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = |config: &Config| {
            let port = config.get_ports().first().unwrap_or(&5432);
            match config.get_hosts().first() {
                Some(Host::Tcp(name)) => format!("{name}:{port}"),
                #[cfg(unix)]
                Some(Host::Unix(folder)) => format!("{}:{port}", folder.display()),
                None => format!(":{port}"),
            }
        };
        let database = self.hosts.first().and_then(|config| config.get_dbname().or(config.get_user()));
        write!(f, "{}/{}", self.hosts.iter().map(address).collect::<Vec<_>>().join(","), database.unwrap_or_default())
    }
}

/// Dropping it closes the socket at once. A bare `Client` would keep it open, with its transaction's locks, until the
/// server had answered every request.
pub(super) struct Connection {
    client: Client,
    _socket: AbortOnDropHandle<()>,
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_shown_without_its_password() {
        for (url, shown) in [
            ("postgres://ada:hush@db/shop", "db:5432/shop"),
            ("postgresql://ada:hush%40hush@a:1,b:2/shop?sslmode=require&connect_timeout=5", "a:1,b:2/shop"),
            ("postgres://ada:hush/hush?hush#@db:7/shop?sslmode=disable", "db:7/shop"),
            ("postgres://db?user=ada&password=hush", "db:5432/ada"),
        ] {
            assert_eq!(Server::parse(url).map(|server| server.to_string()).unwrap(), shown);
        }
    }

    #[test]
    fn a_bad_url_is_explained_and_not_quoted() {
        for (url, cause) in [
            ("postgres://ada:hush@hush@db/shop", "%40"),
            ("postgres://db:7/shop?password=hush@hush", "%40"),
            ("postgres://ada:hush/shop", "port"),
            ("postgres://ada:hush@/shop", "no host"),
            ("postgres://ada:hush@db/shop?colour=red", "colour"),
            ("postgres://ada:hush@db/shop?sslmode=always", "verify-full"),
            ("postgres://ada:hush@db/shop?sslmode=verify-ca", "sslrootcert"),
            ("postgres://ada:hush@db/shop?sslmode=verify-full&sslrootcert=/no/such.pem", "/no/such.pem"),
        ] {
            let error = format!("{:?}", Server::parse(url).err().unwrap());
            assert!(error.contains(cause) && !error.contains("hush"), "{error}");
        }
    }
}
