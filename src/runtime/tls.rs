//! Reads certificates and keys in the forms that OpenSSL's tools write, for the TLS clients that oncebox sets up.

use openssl::pkey::{PKey, Private};
use openssl::ssl::SslConnectorBuilder;
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;

pub(crate) fn certificates(pem: &[u8]) -> Result<Vec<X509>, String> {
    let found = X509::stack_from_pem(pem).ok().filter(|all| !all.is_empty());
    found.ok_or_else(|| "the file holds no certificate in PEM form".to_owned())
}

/// A store that trusts these authorities, and none of the system's.
pub(crate) fn authorities(pem: &[u8]) -> Result<X509StoreBuilder, String> {
    let mut store = X509StoreBuilder::new().map_err(|error| error.to_string())?;
    certificates(pem)?.into_iter().try_for_each(|root| store.add_cert(root)).map_err(|error| error.to_string())?;
    Ok(store)
}

/// A client certificate with its key.
pub(crate) struct Identity {
    pub certificate: X509,
    pub intermediates: Vec<X509>,
    pub key: PKey<Private>,
}

impl Identity {
    pub(crate) fn new(chain: &[u8], key: &[u8], password: Option<&str>) -> Result<Self, String> {
        // Without a password, OpenSSL would ask the terminal for one.
        let password = password.filter(|password| !password.contains('\0')).unwrap_or_default();
        let key = PKey::private_key_from_pem_passphrase(key, password.as_bytes())
            .or_else(|_| PKey::private_key_from_der(key))
            .map_err(|_| "the file holds no private key in PEM or DER form, or its password is wrong")?;
        let mut intermediates = certificates(chain)?;
        let certificate = intermediates.remove(0);
        if !certificate.public_key().is_ok_and(|public| public.public_eq(&key)) {
            return Err("the key does not belong to the certificate".to_owned());
        }
        Ok(Self { certificate, intermediates, key })
    }

    pub(crate) fn add_to(self, client: &mut SslConnectorBuilder) -> Result<(), String> {
        let added = client.set_certificate(&self.certificate).and_then(|()| client.set_private_key(&self.key));
        added
            .and_then(|()| self.intermediates.into_iter().try_for_each(|it| client.add_extra_chain_cert(it)))
            .map_err(|error| error.to_string())
    }
}
