//! Holds the URL of a server, which may have a password in it. Printing it never shows the password: code that needs
//! the whole URL must ask for that.

use std::fmt;

use url::Url;

use crate::{Error, Result};

/// A URL that may hold a password. `Display` and `Debug` show only scheme, host, port and path.
#[derive(Clone)]
pub(crate) struct ServerUrl(String);

impl ServerUrl {
    pub(crate) fn new(url: &str) -> Self {
        Self(url.trim().to_owned())
    }

    /// The registry's URLs, which have commas between them. A password may have one too.
    pub(crate) fn of_registries(list: &str) -> Result<Vec<Self>> {
        let starts_url = |text: &str| ["http://", "https://"].iter().any(|it| text.trim_start().starts_with(it));
        let mut urls: Vec<String> = Vec::new();
        for part in list.trim_end_matches(',').split(',') {
            match urls.last_mut() {
                Some(last) if !starts_url(part) => last.extend([",", part]),
                _ => urls.push(part.to_owned()),
            }
        }
        let check = |text: &String| {
            let url = Self::new(text);
            let is_valid = starts_url(text) && url.without_secrets().is_some_and(|shown| !shown.contains(','));
            is_valid.then_some(url).ok_or_else(|| {
                let advice = if text.contains('@') { "; percent-encode special characters in a password" } else { "" };
                Error::settings(format!(
                    "SCHEMA_REGISTRY_URL (`registry.url`) is not a URL like https://host:8081/path, or several with \
                     commas between them{advice}"
                ))
            })
        };
        urls.iter().map(check).collect()
    }

    pub(crate) fn with_secrets(&self) -> &str {
        &self.0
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
            let shown = ServerUrl::new(url).to_string();
            assert!(!shown.contains("s3cret"), "{shown}");
        }
        assert_eq!(ServerUrl::new("postgres://app:s3cret@db:5432/shop").to_string(), "postgres://db:5432/shop");
    }

    #[test]
    fn a_list_of_registries_is_split_only_where_a_url_starts() {
        let urls = ServerUrl::of_registries("http://a:1/x, https://me:p,w@b,").unwrap();
        assert_eq!(urls.iter().map(ServerUrl::with_secrets).collect::<Vec<_>>(), ["http://a:1/x", "https://me:p,w@b"]);
        for wrong in ["http://a,b", "http://a:1,b:2", "a:8081", ""] {
            let error = ServerUrl::of_registries(wrong).unwrap_err().to_string();
            assert!(error.contains("commas") && !error.contains("password"), "{error}");
        }
    }
}
