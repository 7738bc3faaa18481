//! Gets the registry's bearer tokens from an identity provider, by OAuth's client credentials grant.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::http::{certificates, client_builder, read_ca_file};
use crate::BoxError;
use crate::model::error::describe;
use crate::settings::{Credential, OAuthSettings, RegistrySettings, Token};

/// For a provider that does not say.
const USUAL_SECONDS: u32 = 300;

/// `None` unless the settings have `registry.oauth`.
pub(super) fn credential(settings: &RegistrySettings) -> Option<Credential> {
    let (oauth, settings) = (settings.oauth.clone()?, settings.clone());
    Some(Credential::fetched("the request to `registry.oauth.token-url`", move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(fetch(&oauth, &settings))
    }))
}

async fn fetch(oauth: &OAuthSettings, settings: &RegistrySettings) -> Result<Token, BoxError> {
    // A company's provider may have the registry's authority, or a public one.
    let own = read_ca_file(settings)?.map(|pem| certificates(&pem)).transpose()?;
    let client = client_builder(settings).tls_certs_merge(own.unwrap_or_default()).build()?;
    let form = [("grant_type", Some("client_credentials")), ("scope", oauth.scope.as_deref())];
    let request =
        client.post(oauth.token_url.read()?).basic_auth(oauth.client_id.read()?, Some(oauth.client_secret.read()?));
    let asked_at = SystemTime::now();
    let answer = request.form(&form).send().await.map_err(|error| describe(&error.without_url()))?;
    let (status, body) = (answer.status(), answer.json::<Value>().await.unwrap_or_default());
    let Some(token) = body["access_token"].as_str().filter(|_| status.is_success()) else {
        return Err(format!("HTTP {status}, {}", body["error"].as_str().unwrap_or("with no access token")).into());
    };
    // Some providers write the number as a string.
    let seconds = body["expires_in"].to_string().trim_matches('"').parse().unwrap_or(USUAL_SECONDS);
    Ok((token.to_owned(), asked_at + Duration::from_secs(seconds.into())))
}
