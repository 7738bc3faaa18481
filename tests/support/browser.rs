//! Real Chromium, driven through chromedriver.

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use super::process::Process;
use super::until;

pub struct Browser {
    pub client: Client,
    driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        const READY: &str = "successfully on port ";
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", profile.path()).env("TZ", "Asia/Kolkata");
        let driver = Process::start(command.process_group(0));
        driver.until_it_prints(READY).await;
        let port: String =
            driver.output().split_once(READY).unwrap().1.chars().take_while(char::is_ascii_digit).collect();
        // Chromium's sandbox refuses to run as root, which CI often is.
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--window-size=1280,900",
            "--no-proxy-server",
        ];
        let capabilities = json!({ "goog:chromeOptions": { "args": flags } }).as_object().unwrap().clone();
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities)
            .connect(&format!("http://127.0.0.1:{port}"))
            .await;
        let browser = Self { client: client.unwrap(), driver, _profile: profile };
        browser.client.goto(url).await.unwrap();
        browser
    }

    /// `hooks` are `data-test` values, each inside the one before.
    async fn find(&self, hooks: &str) -> Result<fantoccini::elements::Element, fantoccini::error::CmdError> {
        let selector: String = hooks.split(' ').map(|hook| format!("[data-test={hook}] ")).collect();
        self.client.find(Locator::Css(&selector)).await
    }

    pub async fn click(&self, hooks: &str) {
        until(async || self.find(hooks).await?.click().await, Result::is_ok).await.ok();
    }

    /// Says yes to the open question, as `ada`.
    pub async fn confirm(&self) {
        let name = until(async || self.find("question name").await, Result::is_ok).await.unwrap();
        if name.prop("value").await.unwrap().unwrap_or_default().is_empty() {
            name.send_keys("ada").await.unwrap();
        }
        self.click("confirm").await;
        self.until_gone("question").await;
    }

    pub async fn has(&self, hooks: &str) -> bool {
        self.find(hooks).await.is_ok()
    }

    pub async fn until_gone(&self, hooks: &str) {
        until(async || self.has(hooks).await, |is_there| !is_there).await;
    }

    /// Shows the view with this address, such as `held?key=a`.
    pub async fn go(&self, address: &str) {
        let mut url = self.client.current_url().await.unwrap();
        url.set_fragment(Some(&format!("/{address}")));
        self.client.goto(url.as_str()).await.unwrap();
    }

    /// Types the text, and Enter.
    pub async fn enter(&self, hooks: &str, text: &str) {
        until(async || self.find(hooks).await?.send_keys(&format!("{text}\u{e007}")).await, Result::is_ok).await.ok();
    }

    /// Returns all of the element's text.
    pub async fn until_shown(&self, hooks: &str, part: &str) -> String {
        until(async || self.find(hooks).await?.text().await, |text| text.as_ref().is_ok_and(|text| text.contains(part)))
            .await
            .unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium would outlive its driver.
        killpg(Pid::from_raw(self.driver.id()), Signal::SIGKILL).ok();
    }
}
