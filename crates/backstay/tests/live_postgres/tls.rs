//! `sslmode`, against a server that is behind TLS and one that is not.

use std::sync::Arc;

use backstay::Store;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::proxy::{address_in, url_at};
use crate::servers::{fresh_database, server};

/// Puts the database at `url` behind a gateway that takes only TLS. Gives its URL, and its certificate for `name`.
async fn behind_tls(url: &str, name: &str) -> (String, NamedTempFile) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let certificate = NamedTempFile::new().unwrap();
    std::fs::write(&certificate, made.cert.pem()).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into()).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let secure_url = url_at(url, &listener);
    let server = address_in(url);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let acceptor = acceptor.clone();
            tokio::spawn(async move {
                // The client asks for TLS in eight bytes, and `S` says yes.
                client.read_exact(&mut [0; 8]).await?;
                client.write_all(b"S").await?;
                copy_bidirectional(&mut acceptor.accept(client).await?, &mut TcpStream::connect(server).await?).await
            });
        }
    });
    (secure_url, certificate)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_mode_checks_what_libpq_checks() {
    let plain = fresh_database(&server("NEWEST"), "tls").await;
    let (named, its_root) = behind_tls(&plain, "127.0.0.1").await;
    let (misnamed, other_root) = behind_tls(&plain, "db.example").await;
    let [its_root, other_root] = [&its_root, &other_root].map(|file| format!("&sslrootcert={}", file.path().display()));
    for (url, mode, root, opens) in [
        (&plain, "prefer", "", true),
        (&plain, "disable", "", true),
        (&plain, "require", "", false),
        (&named, "prefer", "", true),
        (&named, "disable", "", false),
        (&named, "require", "", true),
        (&named, "require", &other_root, false),
        (&named, "verify-full", &its_root, true),
        (&named, "verify-full", &other_root, false),
        (&named, "verify-full", "", false),
        (&misnamed, "verify-ca", &other_root, true),
        (&misnamed, "verify-ca", &its_root, false),
        (&misnamed, "verify-full", &other_root, false),
    ] {
        let opened = Store::open(format!("{url}?sslmode={mode}{root}")).await;
        assert_eq!(opened.is_ok(), opens, "{mode}{root}: {opened:?}");
        assert!(!format!("{opened:?}").contains("test-password"), "{opened:?}");
    }
}
