//! Sets up TLS to MySQL from the `ssl` parameters of its URL, which mean what they mean to MySQL's own client.

use std::path::Path;

use mysql_async::{ClientIdentity, Opts, SslOpts};
use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::stack::Stack;

use super::super::read_file;
use super::refusal;
use super::url::Parameters;
use crate::Result;
use crate::runtime::tls::{Identity, certificates};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

/// All that the driver's TLS options depend on, with the contents of the files.
#[derive(PartialEq)]
pub(super) struct Setup {
    mode: Mode,
    /// What the driver's own `require_ssl` asks for, unless `ssl_mode` or `ssl_ca` says what to check.
    drivers_own: Option<SslOpts>,
    authorities: Option<Vec<u8>>,
    certificate_and_key: Option<[Vec<u8>; 2]>,
    archive_and_password: Option<(Vec<u8>, String)>,
}

impl Setup {
    /// `None` for no TLS.
    pub(super) fn read(given: &Parameters, driver: &Opts) -> Result<Option<Self>> {
        let Some(mode) = mode(given)? else { return Ok(None) };
        let has_default_mode = given.get("ssl_mode").is_none_or(|it| it.eq_ignore_ascii_case("preferred"));
        let drivers_own = driver.ssl_opts().filter(|_| has_default_mode && !given.contains_key("ssl_ca"));
        match (driver.socket(), mode) {
            (None, _) => {}
            (Some(_), Mode::Preferred) => return Ok(None),
            (Some(_), _) => return Err(refusal("ssl_mode", &"the driver has no TLS on a socket: connect by TCP")),
        }
        let file = |name| given.get(name).map(|path| read_file(Path::new(path)).map_err(|why| refusal(name, &why)));
        let certificate_and_key = match (file("ssl_cert").transpose()?, file("ssl_key").transpose()?) {
            // One file may hold both.
            (Some(one), other) | (other @ None, Some(one)) => Some([one.clone(), other.unwrap_or(one)]),
            (None, None) => None,
        };
        let password = given.get("ssl_pkcs12_password").cloned().unwrap_or_default();
        Ok(Some(Self {
            mode,
            drivers_own: drivers_own.cloned(),
            authorities: file("ssl_ca").transpose()?,
            certificate_and_key,
            archive_and_password: file("ssl_pkcs12").transpose()?.map(|archive| (archive, password)),
        }))
    }

    pub(super) fn is_optional(&self) -> bool {
        self.mode == Mode::Preferred
    }

    pub(super) fn for_driver(&self) -> Result<SslOpts> {
        let verifies_chain = self.mode >= Mode::VerifyCa || self.mode == Mode::Required && self.authorities.is_some();
        if let Some(pem) = self.authorities.as_ref().filter(|bytes| bytes.is_ascii()) {
            certificates(pem).map_err(|why| refusal("ssl_ca", &why))?;
        }
        let by_mode = SslOpts::default()
            .with_danger_accept_invalid_certs(!verifies_chain)
            .with_danger_skip_domain_validation(self.mode != Mode::VerifyIdentity)
            .with_disable_built_in_roots(self.authorities.is_some())
            .with_root_certs(self.authorities.iter().cloned().map(Into::into).collect());
        let identity = match &self.certificate_and_key {
            Some([certificate, key]) => {
                let identity = Identity::new(certificate, key, None).map_err(|why| refusal("ssl_key", &why))?;
                Some((archive(identity).map_err(|error| refusal("ssl_key", &error))?, String::new()))
            }
            None => self.archive_and_password.clone(),
        };
        let identity = identity.map(|(archive, password)| ClientIdentity::new(archive.into()).with_password(password));
        Ok(self.drivers_own.clone().unwrap_or(by_mode).with_client_identity(identity))
    }
}

pub(super) fn is_demanded(given: &Parameters) -> bool {
    mode(given).is_ok_and(|mode| mode > Some(Mode::Preferred))
}

/// The strictest that any parameter asks for. `None` for no TLS.
fn mode(given: &Parameters) -> Result<Option<Mode>> {
    let has = |name: &str| given.contains_key(name);
    let demands =
        [("verify_identity", Mode::VerifyIdentity), ("verify_ca", Mode::VerifyCa), ("require_ssl", Mode::Required)];
    let demand = demands.into_iter().find(|(name, _)| has(name));
    let stated = match (given.get("ssl_mode").map(|mode| mode.to_lowercase()).as_deref(), demand) {
        (Some("disabled"), Some((name, _))) => return Err(refusal(name, &"another parameter turns TLS off")),
        (Some("disabled"), None) => return Ok(None),
        (None, _) if has("ssl_ca") => Mode::VerifyCa,
        (None, _) if has("ssl_pkcs12") => Mode::Required,
        (None | Some("preferred"), _) => Mode::Preferred,
        (Some("required"), _) => Mode::Required,
        (Some("verify_ca"), _) if has("ssl_ca") => Mode::VerifyCa,
        (Some("verify_identity"), _) => Mode::VerifyIdentity,
        _ => {
            let modes = "use disabled, preferred, required, verify_identity, or verify_ca with `ssl_ca`";
            return Err(refusal("ssl_mode", &modes));
        }
    };
    Ok(Some(stated).max(demand.map(|(_, mode)| mode)))
}

/// The driver takes a client certificate only in PKCS #12.
fn archive(Identity { certificate, intermediates, key }: Identity) -> Result<Vec<u8>, ErrorStack> {
    let mut chain = Stack::new()?;
    intermediates.into_iter().try_for_each(|certificate| chain.push(certificate))?;
    Pkcs12::builder().cert(&certificate).pkey(&key).ca(chain).build2("")?.to_der()
}
