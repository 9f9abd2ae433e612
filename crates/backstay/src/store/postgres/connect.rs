//! Reads a `postgres://` URL, and opens connections to its server.

use std::error::Error as _;
use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::tls;
use crate::error::{Error, Result};

/// A connection that is silent for this long is probed, which also keeps it in the tables of a NAT on the way.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);

/// Where a store's database is, and how to log in. It has no `Debug` form, and its `Display` form has no password.
pub(super) struct Server {
    config: Config,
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
        let parsed = format!("{without_query}?{}", for_driver.join("&")).parse::<Config>();
        let mut config =
            parsed.map_err(|error| invalid(&error.source().map(ToString::to_string).unwrap_or_default()))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host; its form is postgres://USER@HOST:PORT/DATABASE"));
        }

        let (mode, tls) = tls::settings(ssl_mode.as_deref(), root_file.as_deref())?;
        config.ssl_mode(mode);
        if let (None, Some(password)) = (config.get_password(), std::env::var_os("PGPASSWORD")) {
            config.password(password.as_encoded_bytes());
        }
        if config.get_application_name().is_none() {
            config.application_name("backstay");
        }
        if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
            config.keepalives_idle(KEEPALIVE_IDLE);
        }
        // Of several hosts, this passes over the replicas.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(Self { config, tls })
    }

    /// Opens a connection. The caller bounds the wait.
    pub(super) async fn connect(&self) -> Result<Connection, tokio_postgres::Error> {
        let (client, socket) = self.config.connect(self.tls.clone()).await?;
        // When the socket fails, so do the client's requests, and their callers report it.
        let task = tokio::spawn(async { drop(socket.await) });
        Ok(Connection { client, _socket: AbortOnDropHandle::new(task) })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(position, host)| {
            let port = ports.get(position).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        });
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        write!(f, "{}/{database}", hosts.collect::<Vec<_>>().join(","))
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
