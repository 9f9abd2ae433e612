//! TLS to PostgreSQL, with the meanings that libpq gives to `sslmode` and `sslrootcert`.

use std::fmt::Display;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

/// Whether to use TLS, and the connector that checks the server as `mode` asks.
pub(super) fn settings(mode: Option<&str>, root_file: Option<&str>) -> Result<(SslMode, MakeRustlsConnect)> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let wants_system_roots = root_file == Some("system");
    let root_file = root_file.filter(|_| !wants_system_roots);
    let mode = mode.unwrap_or(if wants_system_roots { "verify-full" } else { "prefer" });
    let usage = match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err(unusable("sslmode is one of disable, prefer, require, verify-ca and verify-full")),
    };
    let verifier: Arc<dyn ServerCertVerifier> = match (mode, root_file) {
        ("verify-full", None) => {
            Arc::new(rustls_platform_verifier::Verifier::new(Arc::clone(&provider)).map_err(unusable)?)
        }
        // Anyone can get a certificate from the system's authorities, so only the name makes those a check.
        ("verify-ca", None) => {
            return Err(unusable("sslmode=verify-ca needs a file in sslrootcert; or use verify-full"));
        }
        _ if wants_system_roots => return Err(unusable("sslrootcert=system needs sslmode=verify-full")),
        _ => Arc::new(Verifier {
            roots: root_file.filter(|_| mode != "disable").map(read_roots).transpose()?,
            checks_name: mode == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        }),
    };
    let versions = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let mut config =
        versions.map_err(unusable)?.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    // A server that takes `sslnegotiation=direct` requires it.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((usage, MakeRustlsConnect::new(config)))
}

fn unusable(problem: impl Display) -> Error {
    Error::configuration(format!("the store's TLS cannot be set up: {problem}"))
}

fn read_roots(path: &str) -> Result<RootCertStore> {
    let unreadable = |error| unusable(format!("cannot read the sslrootcert {path}: {error}"));
    let certificates =
        CertificateDer::pem_file_iter(path).and_then(|certificates| certificates.collect::<Result<Vec<_>, _>>());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.map_err(unreadable)?);
    if roots.is_empty() { Err(unusable(format!("the sslrootcert {path} holds no certificate"))) } else { Ok(roots) }
}

/// Checks the server against the authorities in `sslrootcert`. With none, the connection is only encrypted.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
