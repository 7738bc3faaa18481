use std::fmt;
use std::time::Duration;

use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use url::Url;

use super::{Alert, AlertSink, digest};
use crate::error::describe;
use crate::text::tame;
use crate::{BoxError, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends alerts by SMTP, as one plain mail with counts.
#[derive(Clone)]
pub struct EmailSink {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    to: Vec<Mailbox>,
}

impl EmailSink {
    /// `smtp://user:password@host:587` insists on STARTTLS, and `smtps://` speaks TLS from the start.
    /// Both verify the server. `smtp://host:25?tls=none` does without TLS.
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
        Ok(Self { transport: transport.timeout(Some(TIMEOUT)).build(), from: mailbox(from)?, to })
    }
}

fn mailbox(address: &str) -> Result<Mailbox> {
    address
        .trim()
        .parse()
        .map_err(|error| Error::settings(format!("`{}` is not an email address: {error}", tame(address))))
}

impl AlertSink for EmailSink {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        let mail = Message::builder().from(self.from.clone()).subject(digest::title(alerts)).message_id(None);
        let mail = self.to.iter().cloned().fold(mail, |mail, to| mail.to(to));
        let mail = mail.header(ContentType::TEXT_PLAIN).body(digest::text(alerts))?;
        self.transport.send(mail).await.map_err(|error| format!("cannot send mail: {}", describe(&error)))?;
        Ok(())
    }
}

impl fmt::Debug for EmailSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmailSink").field("to", &self.to).finish_non_exhaustive()
    }
}
