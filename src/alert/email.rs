//! This sink sends alerts by SMTP. It uses TLS unless the URL opts out, and remembers which recipient has which
//! alert, so that a retry goes only to those who lack it.

use std::collections::HashSet;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::quality::FixedState;
use lettre::address::Envelope;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp::Error as SmtpError;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use url::Url;

use super::{Alert, AlertSink, digest};
use crate::model::error::describe;
use crate::model::text::sanitize;
use crate::{AlertKind, BoxError, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Receipts stay behind when another process finishes their alerts.
const MAX_RECEIPTS: usize = 1_000_000;
/// After this long, an alert with no id may be about another outage.
const UNSTORED_RECEIPT_SECONDS: i64 = 600;

/// A hash that says that one recipient has one alert.
type Receipt = u64;

/// Sends alerts by SMTP, as one plain mail with counts.
///
/// If the server refuses some recipients, the others still get the mail. One that is refused for
/// now is tried again, and one that is refused for good is named in the log.
#[derive(Clone)]
pub struct EmailSink {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    to: Vec<Mailbox>,
    /// For the alerts that will come again because some recipient lacks them.
    receipts: Arc<Mutex<HashSet<Receipt>>>,
}

impl EmailSink {
    /// `smtp://user:password@host:587` insists on STARTTLS, and `smtps://` speaks TLS from the start.
    /// Both verify the server. `smtp://host:25?tls=none` does without TLS.
    ///
    /// It greets the server with this machine's name, or with the URL's path: `smtp://host:587/app.example.com`.
    pub fn new(url: &str, from: &str, to: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let malformed = || {
            Error::settings(
                "the SMTP URL is not like smtp://user:password@host:587, smtps://host or smtp://host:25?tls=none, \
                 with special characters in the password percent-encoded",
            )
        };
        let mut url =
            Url::parse(url).ok().filter(|url| !url[url::Position::BeforePath..].contains('@')).ok_or_else(malformed)?;
        // lettre would send the password in the clear unless it is told otherwise.
        match url.query() {
            None | Some("tls=required") => url.set_query(Some("tls=required")),
            Some("tls=none") => url.set_query(None),
            Some(_) => return Err(malformed()),
        }
        let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).map_err(|_| malformed())?;
        let to = to.into_iter().map(|address| mailbox(address.as_ref())).collect::<Result<Vec<_>>>()?;
        if to.is_empty() {
            return Err(Error::settings("an email sink needs a recipient"));
        }
        Ok(Self {
            transport: transport.timeout(Some(TIMEOUT)).build(),
            from: mailbox(from)?,
            to,
            receipts: Arc::default(),
        })
    }

    /// The mail names all recipients, and goes to those of the envelope.
    async fn mail(&self, alerts: &[Alert], envelope: &[Mailbox]) -> Result<Result<(), SmtpError>, BoxError> {
        let addresses = envelope.iter().map(|to| to.email.clone()).collect();
        let mail = Message::builder().from(self.from.clone()).subject(digest::title(alerts)).message_id(None);
        let mail = self.to.iter().cloned().fold(mail, |mail, to| mail.to(to));
        let mail = mail.envelope(Envelope::new(Some(self.from.email.clone()), addresses)?);
        let mail = mail.header(ContentType::TEXT_PLAIN).body(digest::text(alerts))?;
        Ok(self.transport.send(mail).await.map(drop))
    }

    /// One refused recipient stops a mail to several, so each gets its own, with the alerts that it lacks.
    async fn mail_each(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        let (mut refusals, mut may_pass) = (Vec::new(), false);
        for (index, to) in self.to.iter().enumerate() {
            let is_news = |alert: &&Alert| !self.receipts().contains(&receipt(index, alert));
            let news: Vec<_> = alerts.iter().filter(is_news).cloned().collect();
            if news.is_empty() {
                continue;
            }
            match self.mail(&news, std::slice::from_ref(to)).await? {
                Ok(()) => self.receipts().extend(news.iter().map(|alert| receipt(index, alert))),
                Err(error) => {
                    may_pass |= !is_final(&error);
                    refusals.push(format!("cannot send mail to {}: {}", to.email, describe(&error)));
                }
            }
        }
        let error_text = format!("{}; check `alerts.email-to` and the mail server", refusals.join("; "));
        // An alert that reached nobody is kept, since the server may be what needs mending.
        let comes_again = may_pass || refusals.len() == self.to.len();
        let is_test = alerts.iter().any(|alert| alert.kind == AlertKind::Test);
        if is_test || !comes_again {
            let mut receipts = self.receipts();
            self.all_receipts(alerts).for_each(|receipt| _ = receipts.remove(&receipt));
        }
        if !refusals.is_empty() {
            if is_test || comes_again {
                return Err(error_text.into());
            }
            tracing::error!("{} alerts reached only some recipients: {}", alerts.len(), sanitize(&error_text));
        }
        Ok(())
    }

    fn receipts(&self) -> MutexGuard<'_, HashSet<Receipt>> {
        self.receipts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn all_receipts(&self, alerts: &[Alert]) -> impl Iterator<Item = Receipt> {
        (0..self.to.len()).flat_map(move |index| alerts.iter().map(move |alert| receipt(index, alert)))
    }

    fn has_reached_some(&self, alerts: &[Alert]) -> bool {
        let mut receipts = self.receipts();
        if receipts.len() > MAX_RECEIPTS {
            receipts.clear();
        }
        self.all_receipts(alerts).any(|receipt| receipts.contains(&receipt))
    }
}

fn mailbox(address: &str) -> Result<Mailbox> {
    address
        .trim()
        .parse()
        .map_err(|error| Error::settings(format!("`{}` is not an email address: {error}", sanitize(address))))
}

/// An alert that is not stored has no id of its own, so its content and the time count too.
fn receipt(recipient: usize, alert: &Alert) -> Receipt {
    let period = (alert.id == 0).then(|| chrono::Utc::now().timestamp() / UNSTORED_RECEIPT_SECONDS);
    let content = (alert.kind, &alert.consumer, &alert.topic, &alert.detail);
    FixedState::default().hash_one((recipient, alert.id, period, content))
}

/// A 5xx reply, or an address that the server's extensions do not allow.
fn is_final(error: &SmtpError) -> bool {
    error.is_permanent() || error.is_client()
}

impl AlertSink for EmailSink {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        if !self.has_reached_some(alerts) {
            match self.mail(alerts, &self.to).await? {
                Err(error) if self.to.len() > 1 && (error.is_transient() || is_final(&error)) => {}
                sent => return Ok(sent.map_err(|error| format!("cannot send mail: {}", describe(&error)))?),
            }
        }
        self.mail_each(alerts).await
    }
}

impl fmt::Debug for EmailSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmailSink").field("to", &self.to).finish_non_exhaustive()
    }
}
