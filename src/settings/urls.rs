//! Holds the URL of a server, which may have a password in it. Printing it never shows the password: code that needs
//! the whole URL must ask for that.

use std::fmt;

use serde::Deserialize;
use url::Url;

/// A URL that may hold a password. `Display` and `Debug` show only scheme, host, port and path.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub(crate) struct ServerUrl(String);

impl From<String> for ServerUrl {
    fn from(url: String) -> Self {
        Self(url.trim().to_owned())
    }
}

impl ServerUrl {
    pub(crate) fn with_secrets(&self) -> &str {
        &self.0
    }

    pub(crate) fn has_scheme(&self, schemes: &[&str]) -> bool {
        self.0.split_once("://").is_some_and(|(scheme, _)| schemes.contains(&scheme))
    }

    /// `None` when the password cannot be told from the rest, as with an unescaped `/` in it.
    pub(crate) fn without_secrets(&self) -> Option<String> {
        let url = Url::parse(&self.0).ok()?;
        let host = url.host_str()?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let ambiguous = url[url::Position::BeforePath..].contains('@');
        (!ambiguous).then(|| format!("{}://{host}{port}{}", url.scheme(), url.path()))
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.without_secrets().as_deref().unwrap_or("the configured URL"))
    }
}

impl fmt::Debug for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_password_is_shown() {
        for url in [
            "postgres://app:s3cret@db:5432/shop",
            "postgres://db/shop?password=s3cret",
            "postgres://app:12/s3cret@db/shop",
            "postgres://app:s3cret?x@db/shop",
            "postgres://app:x@s3cret@db/shop",
            "app:s3cret@db/shop",
            "host=db password=s3cret",
        ] {
            let shown = ServerUrl::from(url.to_owned()).to_string();
            assert!(!shown.contains("s3cret"), "{shown}");
        }
        let url = ServerUrl::from("postgres://app:s3cret@db:5432/shop".to_owned());
        assert_eq!(url.to_string(), "postgres://db:5432/shop");
    }
}
