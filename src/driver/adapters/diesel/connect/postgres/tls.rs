//! Sets up TLS to PostgreSQL from libpq's `ssl` parameters, and from its files in `~/.postgresql`.

use std::path::PathBuf;

use openssl::error::ErrorStack;
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::{X509Lookup, X509StoreBuilderRef};
use openssl::x509::verify::X509VerifyFlags;
use postgres_openssl::MakeTlsConnector;

use super::super::read_file;
use crate::Result;
use crate::runtime::memo::Memo;
use crate::runtime::tls::{Identity, authorities};
use crate::settings::libpq::Parameters;

const VERSIONS: [(&str, SslVersion); 4] = [
    ("TLSv1", SslVersion::TLS1),
    ("TLSv1.1", SslVersion::TLS1_1),
    ("TLSv1.2", SslVersion::TLS1_2),
    ("TLSv1.3", SslVersion::TLS1_3),
];

pub(super) enum Tls {
    Never,
    /// Only for a server that refuses a connection without it.
    Allowed(MakeTlsConnector),
    Preferred(MakeTlsConnector),
    /// With the parameter that demands it.
    Required(MakeTlsConnector, String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// All that a connector depends on, with the contents of its files.
#[derive(PartialEq)]
struct Setup {
    /// Without them, the system's count.
    authorities: Option<Vec<u8>>,
    verifies_chain: bool,
    verifies_name: bool,
    sends_name: bool,
    revocation_file: Option<(PathBuf, Vec<u8>)>,
    revocation_folder: Option<String>,
    certificate_and_key: Option<[Vec<u8>; 2]>,
    key_password: Option<String>,
    versions: [Option<SslVersion>; 2],
}

#[derive(Default)]
pub(super) struct Client(Memo<Setup, MakeTlsConnector>);

impl Client {
    pub(super) fn for_parameters(&self, given: &Parameters) -> Result<Tls> {
        let mode = mode(given)?;
        let connector = || self.0.get(Setup::read(given, mode)?, |setup| setup.connector(given));
        Ok(match mode {
            Mode::Disable => Tls::Never,
            Mode::Allow => Tls::Allowed(connector()?),
            Mode::Prefer => Tls::Preferred(connector()?),
            _ => Tls::Required(connector()?, given.origin("sslmode")),
        })
    }
}

fn mode(given: &Parameters) -> Result<Mode> {
    use Mode::*;
    let modes = [
        ("disable", Disable),
        ("allow", Allow),
        ("prefer", Prefer),
        ("require", Require),
        ("verify-ca", VerifyCa),
        ("verify-full", VerifyFull),
    ];
    let usual = if given.get("sslrootcert") == Some("system") { VerifyFull } else { Prefer };
    let mode = given.choice("sslmode", &modes)?.unwrap_or(usual);
    if mode < Require && given.get("sslnegotiation") == Some("direct") {
        return Err(given.refusal("sslnegotiation", &"direct needs `sslmode=require` or a stricter one"));
    }
    Ok(mode)
}

impl Setup {
    fn read(given: &Parameters, mode: Mode) -> Result<Self> {
        let file = |key, name| {
            let path = given.file(key, &format!(".postgresql/{name}"));
            path.map(|path| read_file(&path).map(|bytes| (path, bytes)).map_err(|why| given.refusal(key, &why)))
                .transpose()
        };
        let contents = |key, name| file(key, name).map(|file| file.map(|(_, bytes)| bytes));
        let trusts_system = given.get("sslrootcert") == Some("system");
        let authorities = if trusts_system { None } else { contents("sslrootcert", "root.crt")? };
        // Anyone can get a certificate from a public authority, so only the name would prove something.
        if authorities.is_none() && (trusts_system || mode == Mode::VerifyCa) && mode != Mode::VerifyFull {
            let why = "the system's authorities need verify-full; or name a file in `sslrootcert`";
            return Err(given.refusal("sslmode", &why));
        }
        let sends_certificate = given.get("sslcertmode") != Some("disable");
        let certificate = if sends_certificate { contents("sslcert", "postgresql.crt")? } else { None };
        let with_key = |certificate| -> Result<_> {
            let key = contents("sslkey", "postgresql.key")?;
            Ok([certificate, key.ok_or_else(|| given.refusal("sslcert", &"it needs `sslkey` too"))?])
        };
        let revocation_folder = given.get("sslcrldir").map(str::to_owned);
        let has_only_folder = revocation_folder.is_some() && given.get("sslcrl").is_none();
        Ok(Self {
            verifies_chain: authorities.is_some() || mode >= Mode::VerifyCa,
            verifies_name: mode == Mode::VerifyFull,
            sends_name: given.get("sslsni").is_none_or(|value| value.starts_with('1')),
            authorities,
            revocation_file: if has_only_folder { None } else { file("sslcrl", "root.crl")? },
            revocation_folder,
            certificate_and_key: certificate.map(with_key).transpose()?,
            key_password: given.get("sslpassword").map(str::to_owned),
            versions: [
                given.choice("ssl_min_protocol_version", &VERSIONS)?.or(Some(SslVersion::TLS1_2)),
                given.choice("ssl_max_protocol_version", &VERSIONS)?,
            ],
        })
    }

    fn connector(&self, given: &Parameters) -> Result<MakeTlsConnector> {
        let failed = |error: ErrorStack| given.refusal("sslmode", &error);
        let mut client = SslConnector::builder(SslMethod::tls_client()).map_err(failed)?;
        client.set_verify(if self.verifies_chain { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
        client.set_min_proto_version(self.versions[0]).map_err(failed)?;
        client.set_max_proto_version(self.versions[1]).map_err(failed)?;
        postgres_openssl::set_postgresql_alpn(&mut client).map_err(failed)?;
        if let Some(pem) = &self.authorities {
            client.set_cert_store(authorities(pem).map_err(|why| given.refusal("sslrootcert", &why))?.build());
        }
        self.add_revocations(client.cert_store_mut())
            .map_err(|_| given.refusal("sslcrl", &"the file holds no revocation list in PEM form"))?;
        if let Some([certificate, key]) = &self.certificate_and_key {
            let identity = Identity::new(certificate, key, self.key_password.as_deref());
            identity.and_then(|it| it.add_to(&mut client)).map_err(|why| given.refusal("sslkey", &why))?;
        }
        let (mut connector, &Self { verifies_name, sends_name, .. }) = (MakeTlsConnector::new(client.build()), self);
        connector.set_callback(move |session, _| {
            session.set_verify_hostname(verifies_name);
            session.set_use_server_name_indication(sends_name);
            Ok(())
        });
        Ok(connector)
    }

    fn add_revocations(&self, store: &mut X509StoreBuilderRef) -> Result<(), ErrorStack> {
        // The library panics on a path that is not UTF-8 or holds a NUL.
        let path = self.revocation_file.as_ref().map(|(path, _)| path.to_string_lossy());
        if let Some(path) = &path {
            store.add_lookup(X509Lookup::file())?.load_crl_file(&**path, SslFiletype::PEM)?;
        }
        if let Some(folder) = &self.revocation_folder {
            store.add_lookup(X509Lookup::hash_dir())?.add_dir(&folder.replace('\0', ""), SslFiletype::PEM)?;
        }
        if path.is_some() || self.revocation_folder.is_some() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
        }
        Ok(())
    }
}

#[cfg(feature = "kafka")]
pub(in crate::driver) fn unverified() -> Result<MakeTlsConnector, ErrorStack> {
    let mut client = SslConnector::builder(SslMethod::tls_client())?;
    client.set_verify(SslVerifyMode::NONE);
    postgres_openssl::set_postgresql_alpn(&mut client)?;
    Ok(MakeTlsConnector::new(client.build()))
}
