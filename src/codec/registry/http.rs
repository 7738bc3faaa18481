//! Sends a request to the registry with its credentials, to one of its URLs after another until one answers.
//!
//! Secrets and certificates are read anew for each request.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Identity, Method, RequestBuilder, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::error::describe;
use crate::model::text::sanitize;
use crate::runtime::memo::Memo;
use crate::settings::{Credential, RegistrySettings, ServerUrl};
use crate::{Error, ErrorKind, Result};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
// Confluent's error codes, with that of a missing version between them. Apicurio answers a missed lookup with the first.
const SUBJECT_NOT_FOUND: u32 = 40401;
pub(super) const SCHEMA_NOT_FOUND: u32 = 40403;

pub(super) struct Http {
    settings: RegistrySettings,
    /// The password if the settings have a user name, and otherwise a bearer token.
    login: Option<Credential>,
    /// By the authorities, the client certificate and its key.
    client: Memo<[Option<Vec<u8>>; 3], Client>,
    last_good_url: AtomicUsize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Call<'a> {
    pub path: &'a [&'a str],
    pub query: &'a [(&'a str, &'a str)],
    /// With one, the request is a POST.
    pub body: Option<&'a str>,
}

/// A failed call.
pub(super) struct Refusal {
    pub status: Option<u16>,
    pub code: Option<u32>,
    pub cause: String,
    /// What it means where the status and the code are no answer to the caller's question.
    pub error: Error,
}

impl Refusal {
    /// A bare 404 is a wrong URL, and must not be taken for a verdict.
    pub(super) fn is_not_found(&self) -> bool {
        self.status == Some(404) && matches!(self.code, Some(SUBJECT_NOT_FOUND..=SCHEMA_NOT_FOUND))
    }

    fn new(url: &ServerUrl, status: Option<u16>, code: Option<u32>, cause: &str) -> Self {
        let cause = sanitize(cause);
        let error = match status {
            Some(401 | 403) => Error::settings(format!(
                "the schema registry at {url} refuses this client: {cause}; check the credentials in SCHEMA_REGISTRY_URL \
                 or the `registry` settings, and the client's rights"
            )),
            Some(status @ ..500) if ![408, 429].contains(&status) => Error::settings(format!(
                "{url} does not answer as a schema registry: {cause}; check the path in SCHEMA_REGISTRY_URL"
            )),
            _ => {
                let remedy = match cause.contains("certificate") {
                    true => "check SCHEMA_REGISTRY_URL, `registry.ca-file` and `registry.certificate-file`",
                    false => "check SCHEMA_REGISTRY_URL and that it is running",
                };
                Error::new(
                    ErrorKind::Unavailable,
                    format!("cannot reach the schema registry at {url}: {cause}; {remedy}"),
                )
            }
        };
        Self { status, code, cause, error }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { status: None, code: None, cause: error.to_string(), error }
    }
}

impl Http {
    /// Reads each file once, so that a mistake shows at start-up.
    pub(super) fn new(settings: &RegistrySettings) -> Result<Self> {
        let ca_file = settings.ca_file.clone();
        let authorities = move || read("ca-file", &ca_file)?.map_or(Ok(Vec::new()), |pem| certificates(&pem));
        let oauth =
            settings.oauth.as_ref().map(|it| it.credential("the request to `registry.oauth.token-url`", authorities));
        let login = settings.password.clone().or(settings.token.clone()).or(oauth);
        let http = Self { settings: settings.clone(), login, client: Memo::default(), last_good_url: 0.into() };
        if let Some(Credential::Secret(secret)) = &http.login {
            secret.read()?;
        }
        settings.servers()?.iter().try_for_each(|url| http.request(url, Call::default(), None).map(drop))?;
        Ok(http)
    }

    /// The URL that was used last, for a message.
    pub(super) fn address(&self) -> String {
        let urls = self.settings.servers().unwrap_or_default();
        urls.get(self.last_good_url.load(Ordering::Relaxed)).map(ServerUrl::to_string).unwrap_or_default()
    }

    /// As in Confluent's client, only an outage leads on to the next URL.
    pub(super) async fn call<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Refusal> {
        let (urls, first) = (self.settings.servers()?, self.last_good_url.load(Ordering::Relaxed));
        let mut outages = Vec::new();
        for index in (0..urls.len()).map(|step| (first + step) % urls.len()) {
            let secret = self.secret().await?;
            let mut answer = self.ask(&urls[index], call, secret.as_deref()).await;
            // A token can be revoked before it expires.
            if let (Err(Refusal { status: Some(401), .. }), Some(login), Some(refused)) =
                (&answer, &self.login, &secret)
            {
                login.forget(refused);
                if let Some(next) = self.secret().await?.filter(|next| next != refused) {
                    answer = self.ask(&urls[index], call, Some(&next)).await;
                }
            }
            match answer {
                Err(refusal) if refusal.error.is_temporary() => outages.push(refusal.error.to_string()),
                answer => {
                    self.last_good_url.store(index, Ordering::Relaxed);
                    return answer;
                }
            }
        }
        Err(Error::new(ErrorKind::Unavailable, outages.join("; and ")).into())
    }

    async fn secret(&self) -> Result<Option<String>> {
        let Some(login) = &self.login else { return Ok(None) };
        login.text().await.map(Some).map_err(|error| error.about("the registry's credential"))
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        url: &ServerUrl,
        call: Call<'_>,
        secret: Option<&str>,
    ) -> Result<T, Refusal> {
        #[derive(Deserialize)]
        struct Problem {
            error_code: u32,
            #[serde(default)]
            message: Option<String>,
        }
        // The HTTP client's errors quote the URL, whose query may hold a secret.
        let failed = |error: reqwest::Error| Refusal::new(url, None, None, &describe(&error.without_url()));
        let answer = self.request(url, call, secret)?.send().await.map_err(failed)?;
        let (status, body) = (answer.status(), answer.bytes().await.map_err(failed)?);
        if status.is_success() {
            return serde_json::from_slice(&body)
                .map_err(|_| Refusal::new(url, None, None, "its answer is not a registry's JSON"));
        }
        let problem = serde_json::from_slice::<Problem>(&body).ok();
        let message = problem.as_ref().and_then(|problem| problem.message.as_deref());
        let message = message.map(|text| format!(", {}", text.split_whitespace().collect::<Vec<_>>().join(" ")));
        let cause = format!("HTTP {status}{}", message.unwrap_or_default());
        Err(Refusal::new(url, Some(status.as_u16()), problem.map(|problem| problem.error_code), &cause))
    }

    fn request(&self, server: &ServerUrl, call: Call<'_>, secret: Option<&str>) -> Result<RequestBuilder> {
        let no_url = || Error::settings(format!("{server} is not a registry's URL"));
        let mut url = Url::parse(server.with_secrets()).map_err(|_| no_url())?;
        url.path_segments_mut().map_err(|()| no_url())?.pop_if_empty().extend(call.path);
        if !call.query.is_empty() {
            url.query_pairs_mut().extend_pairs(call.query);
        }
        if secret.is_some() {
            url.set_username("").and(url.set_password(None)).map_err(|()| no_url())?;
        }
        let mut request = self.client()?.request(if call.body.is_some() { Method::POST } else { Method::GET }, url);
        if let Some(body) = call.body {
            request = request.header(CONTENT_TYPE, MEDIA_TYPE).header(ACCEPT, MEDIA_TYPE).body(body.to_owned());
        }
        for (name, value) in &self.settings.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.read()?).ok());
            let (name, value) =
                header.ok_or_else(|| Error::settings("`registry.headers` has an invalid name or value"))?;
            request = request.header(name, value);
        }
        Ok(match (&self.settings.username, secret) {
            (Some(user), Some(password)) => request.basic_auth(user.read()?, Some(password)),
            (None, Some(token)) if HeaderValue::try_from(token).is_err() => {
                return Err(Error::settings("`registry.token` must be one line of plain text"));
            }
            (None, Some(token)) => request.bearer_auth(token),
            (_, None) => request,
        })
    }

    fn client(&self) -> Result<Client> {
        let RegistrySettings { ca_file, certificate_file, key_file, timeout, .. } = &self.settings;
        let files =
            [read("ca-file", ca_file)?, read("certificate-file", certificate_file)?, read("key-file", key_file)?];
        self.client.get(files, |[authorities, certificate, key]| {
            // An idle connection would belong to one runtime, which may be blocked or gone at the next call.
            let mut client = Client::builder().pool_max_idle_per_host(0).timeout(*timeout);
            if let Some(pem) = authorities {
                client = client.tls_certs_only(certificates(pem)?);
            }
            if let (Some(certificate), Some(key)) = (certificate, key) {
                client = client.identity(Identity::from_pkcs8_pem(certificate, key).map_err(|_| {
                    Error::settings(
                        "`registry.certificate-file` and `registry.key-file` must be PEM files, and the key in PKCS #8 \
                         with no password, as `openssl pkey` writes it",
                    )
                })?);
            }
            client
                .build()
                .map_err(|error| Error::settings(format!("cannot make a registry client: {}", describe(&error))))
        })
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate>> {
    let found = Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
    found.ok_or_else(|| Error::settings("`registry.ca-file` holds no certificate in PEM form"))
}

/// The path is not shown: it may be a key, set by mistake.
fn read(key: &str, path: &Option<PathBuf>) -> Result<Option<Vec<u8>>> {
    let read = path.as_ref().map(std::fs::read).transpose();
    read.map_err(|error| Error::settings(format!("cannot read the file of `registry.{key}`: {error}")))
}
