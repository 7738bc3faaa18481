//! Gets tokens from an identity provider, by OAuth's client credentials grant.

use std::time::{Duration, SystemTime};

use reqwest::{Certificate, Client};
use serde_json::Value;

use super::{Credential, Token};
use crate::model::error::describe;
use crate::settings::OAuthSettings;
use crate::{BoxError, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
/// For a provider that does not say.
const USUAL_SECONDS: u32 = 300;

impl OAuthSettings {
    /// `source` names it in errors. The provider may have a certificate from one of `authorities`, or a public one.
    pub(crate) fn credential(
        &self,
        source: &'static str,
        authorities: impl Fn() -> Result<Vec<Certificate>> + Send + Sync + 'static,
    ) -> Credential {
        let oauth = self.clone();
        Credential::fetched(source, move || {
            let client = Client::builder().timeout(TIMEOUT).tls_certs_merge(authorities()?).build()?;
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(fetch(&oauth, &client))
        })
    }
}

async fn fetch(oauth: &OAuthSettings, client: &Client) -> Result<Token, BoxError> {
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
