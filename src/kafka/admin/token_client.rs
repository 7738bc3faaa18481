//! Creates and describes topics for a client whose token comes from `kafka.token` or `kafka.oauth`.
//!
//! rdkafka's admin client never asks for a token, and no safe call gives it one. So these two requests are sent over a
//! connection of our own. All of it blocks.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr;

use super::protocol::{self, Request, Resource};
use crate::BoxError;
use crate::runtime::tls::{Identity, authorities};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Far more than the settings of a broker take.
const MAX_ANSWER_BYTES: u32 = 16 << 20;
/// They would make librdkafka's connections stricter than this one.
const UNSUPPORTED: [&str; 3] = ["ssl.crl.location", "ssl.keystore.location", "ssl.engine.location"];

trait Stream: Read + Write {}
impl<S: Read + Write> Stream for S {}

pub(super) struct TokenClient {
    stream: Box<dyn Stream>,
    timeout: Duration,
}

impl TokenClient {
    /// `config` must have its secrets.
    pub(super) fn log_in(
        (host, port): (&str, u16),
        config: &ClientConfig,
        token: &str,
        timeout: Duration,
    ) -> Result<Self, BoxError> {
        let mut connected = Err(std::io::Error::other("the broker's name has no address"));
        for address in (host, port).to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let socket = connected?;
        socket.set_read_timeout(Some(timeout + CONNECT_TIMEOUT))?;
        socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        let has_tls = config.get("security.protocol").is_some_and(|it| it.eq_ignore_ascii_case("sasl_ssl"));
        let stream = if has_tls { encrypt(socket, host, config)? } else { Box::new(socket) };
        let mut client = Self { stream, timeout };
        if protocol::handshake_answer(&client.ask(Request::handshake())?)? != 0 {
            return Err("the broker does not offer OAUTHBEARER".into());
        }
        match protocol::login_answer(&client.ask(Request::login(token))?)? {
            None => Ok(client),
            Some(refusal) => Err(format!("the broker refuses the token: {refusal}").into()),
        }
    }

    /// The topics that were refused.
    pub(super) fn create(&mut self, topics: &[(String, i32)]) -> Result<Vec<(String, RDKafkaErrorCode)>, BoxError> {
        let answer = protocol::create_answer(&self.ask(Request::create(topics, self.timeout))?)?;
        let named = |code| RDKafkaRespErr::try_from(i32::from(code)).map_or(RDKafkaErrorCode::Unknown, Into::into);
        Ok(answer.into_iter().filter(|&(_, code)| code != 0).map(|(topic, code)| (topic, named(code))).collect())
    }

    /// Empty if the broker does not show them.
    pub(super) fn settings(&mut self, resource: &Resource) -> Result<HashMap<String, String>, BoxError> {
        Ok(protocol::describe_answer(&self.ask(Request::describe(resource))?)?)
    }

    fn ask(&mut self, request: Request) -> Result<Vec<u8>, BoxError> {
        self.stream.write_all(&request.framed())?;
        let (mut length, mut answer) = ([0; 4], Vec::new());
        self.stream.read_exact(&mut length)?;
        (&mut self.stream).take(u32::from_be_bytes(length).min(MAX_ANSWER_BYTES).into()).read_to_end(&mut answer)?;
        Ok(answer)
    }
}

/// The properties mean what they mean to librdkafka.
fn encrypt(socket: TcpStream, host: &str, config: &ClientConfig) -> Result<Box<dyn Stream>, BoxError> {
    if let Some(name) = UNSUPPORTED.iter().find(|name| config.get(name).is_some()) {
        return Err(format!("the Kafka property `{name}` cannot be honoured here together with a token").into());
    }
    let location = |what| config.get(&format!("ssl.{what}.location")).filter(|path| !["", "probe"].contains(path));
    let pem = |what| match config.get(&format!("ssl.{what}.pem")) {
        Some(text) => Ok(Some(text.as_bytes().to_vec())),
        None => location(what).map(std::fs::read).transpose(),
    };
    let mut client = SslConnector::builder(SslMethod::tls_client())?;
    if let Some(folder) = location("ca").map(Path::new).filter(|path| path.is_dir()) {
        let files = folder.read_dir()?.filter_map(|entry| std::fs::read(entry.ok()?.path()).ok());
        client.set_cert_store(authorities(&files.collect::<Vec<_>>().join(&b'\n'))?.build());
    } else if let Some(roots) = pem("ca")? {
        client.set_cert_store(authorities(&roots)?.build());
    }
    if let (Some(certificate), Some(key)) = (pem("certificate")?, pem("key")?) {
        Identity::new(&certificate, &key, config.get("ssl.key.password"))?.add_to(&mut client)?;
    }
    let native = config.create_native_config().map_err(|_| "the Kafka settings are refused")?;
    let verifies_chain = native.get("enable.ssl.certificate.verification")? != "false";
    client.set_verify(if verifies_chain { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
    let verifies_name = native.get("ssl.endpoint.identification.algorithm")? != "none";
    let session = client.build().configure()?.verify_hostname(verifies_name);
    Ok(Box::new(session.connect(host, socket).map_err(|error| error.to_string())?))
}
