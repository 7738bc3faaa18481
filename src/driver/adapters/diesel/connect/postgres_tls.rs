//! Sets up TLS to PostgreSQL from the `ssl` parameters of its URL.

use native_tls::{Certificate, Identity, TlsConnector};
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::config::SslMode;

use super::tls;
use crate::Result;

/// The parameters mean what they mean to libpq, so one URL serves plain diesel and psql too.
pub(super) fn secure(
    mode: Option<&str>,
    root: Option<&str>,
    certificate: Option<&str>,
    key: Option<&str>,
) -> Result<(SslMode, Option<MakeTlsConnector>)> {
    let usual = if root == Some("system") { "verify-full" } else { "prefer" };
    let (mode, verifies_chain, verifies_name) = match mode.unwrap_or(usual) {
        "disable" => return Ok((SslMode::Disable, None)),
        "prefer" => (SslMode::Prefer, root.is_some(), false),
        "require" => (SslMode::Require, root.is_some(), false),
        "verify-ca" => (SslMode::Require, true, false),
        "verify-full" => (SslMode::Require, true, true),
        _ => return Err(tls::refusal("sslmode", &"use disable, prefer, require, verify-ca or verify-full")),
    };
    let mut builder = TlsConnector::builder();
    builder.danger_accept_invalid_certs(!verifies_chain).danger_accept_invalid_hostnames(!verifies_name);
    match root.filter(|root| *root != "system") {
        Some(path) => {
            let roots = Certificate::stack_from_pem(&tls::read("sslrootcert", path)?).unwrap_or_default();
            if roots.is_empty() {
                return Err(tls::refusal("sslrootcert", &"the file holds no certificate in PEM form"));
            }
            roots.into_iter().fold(builder.disable_built_in_roots(true), |all, root| all.add_root_certificate(root));
        }
        // Anyone can get a certificate from a public authority, so only the name would prove something.
        None if verifies_chain && !verifies_name => {
            return Err(tls::refusal(
                "sslmode",
                &"the system's authorities need verify-full; or name a file in sslrootcert",
            ));
        }
        None => {}
    }
    match (certificate, key) {
        (Some(certificate), Some(key)) => {
            let identity = Identity::from_pkcs8(&tls::read("sslcert", certificate)?, &tls::read("sslkey", key)?);
            let hint = |error| tls::refusal("sslkey", &format!("expected PEM files, with the key in PKCS #8: {error}"));
            builder.identity(identity.map_err(hint)?);
        }
        (None, None) => {}
        _ => return Err(tls::refusal("sslcert", &"give both sslcert and sslkey")),
    }
    let connector = builder.build().map_err(|error| tls::refusal("sslmode", &error))?;
    Ok((mode, Some(MakeTlsConnector::new(connector))))
}

#[cfg(feature = "kafka")]
pub(in crate::driver) fn unverified_tls() -> native_tls::Result<MakeTlsConnector> {
    TlsConnector::builder().danger_accept_invalid_certs(true).build().map(MakeTlsConnector::new)
}
