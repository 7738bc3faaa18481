//! Writes the four requests of [`token_client`](super::token_client) and reads their answers, in Kafka's protocol. Each
//! has a version that all brokers from 2.4 to 4 take. No length in an answer is trusted.

use std::collections::HashMap;
use std::time::Duration;

const CREATE_TOPICS: (i16, i16) = (19, 4);
const DESCRIBE_CONFIGS: (i16, i16) = (32, 1);
const SASL_AUTHENTICATE: (i16, i16) = (36, 1);
const SASL_HANDSHAKE: (i16, i16) = (17, 1);

const TOPIC: u8 = 2;
const BROKER: u8 = 4;
/// A null string or array, or a number that the broker chooses.
const ABSENT: i16 = -1;

type Answer<T> = Result<T, &'static str>;

#[derive(Clone)]
pub(super) enum Resource {
    Topic(String),
    Broker(i32),
}

pub(super) struct Request(Vec<u8>);

impl Request {
    fn new((api, version): (i16, i16)) -> Self {
        let correlation_id = 0;
        Self(Vec::new()).short(api).short(version).int(correlation_id).text("oncebox")
    }

    pub(super) fn handshake() -> Self {
        Self::new(SASL_HANDSHAKE).text("OAUTHBEARER")
    }

    /// The client's first message, by RFC 7628.
    pub(super) fn login(token: &str) -> Self {
        let message = format!("n,,\x01auth=Bearer {token}\x01\x01");
        Self::new(SASL_AUTHENTICATE).int(message.len() as i32).bytes(message.as_bytes())
    }

    pub(super) fn create(topics: &[(String, i32)], timeout: Duration) -> Self {
        let (replicas, assignments, settings, validate_only) = (ABSENT, 0, 0, 0);
        let add = |request: Self, (name, partitions): &(String, i32)| {
            request.text(name).int(*partitions).short(replicas).int(assignments).int(settings)
        };
        let request = topics.iter().fold(Self::new(CREATE_TOPICS).int(topics.len() as i32), add);
        request.int(timeout.as_millis() as i32).bytes(&[validate_only])
    }

    pub(super) fn describe(resource: &Resource) -> Self {
        let (kind, name) = match resource {
            Resource::Topic(name) => (TOPIC, name.clone()),
            Resource::Broker(id) => (BROKER, id.to_string()),
        };
        let (all_keys, include_synonyms) = (ABSENT.into(), 0);
        Self::new(DESCRIBE_CONFIGS).int(1).bytes(&[kind]).text(&name).int(all_keys).bytes(&[include_synonyms])
    }

    pub(super) fn framed(self) -> Vec<u8> {
        Self(Vec::new()).int(self.0.len() as i32).bytes(&self.0).0
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    fn short(self, number: i16) -> Self {
        self.bytes(&number.to_be_bytes())
    }

    fn int(self, number: i32) -> Self {
        self.bytes(&number.to_be_bytes())
    }

    fn text(self, text: &str) -> Self {
        self.short(text.len() as i16).bytes(text.as_bytes())
    }
}

/// The error code.
pub(super) fn handshake_answer(bytes: &[u8]) -> Answer<i16> {
    Fields::after_header(bytes)?.short()
}

/// Why the token is refused, if it is. A broker says that in an error, or in a challenge.
pub(super) fn login_answer(bytes: &[u8]) -> Answer<Option<String>> {
    let mut fields = Fields::after_header(bytes)?;
    let (code, message, length) = (fields.short()?, fields.text()?, fields.int()?);
    let challenge = String::from_utf8_lossy(fields.take(length)?);
    Ok((code != 0 || length > 0).then(|| message.unwrap_or_default() + &challenge))
}

/// Each topic with its error code.
pub(super) fn create_answer(bytes: &[u8]) -> Answer<Vec<(String, i16)>> {
    let mut fields = Fields::after_header(bytes)?;
    let (_throttle_ms, count) = (fields.int()?, fields.int()?);
    let mut topic = || {
        let (name, code, _message) = (fields.text()?, fields.short()?, fields.text()?);
        Ok((name.unwrap_or_default(), code))
    };
    (0..count).map(|_| topic()).collect()
}

pub(super) fn describe_answer(bytes: &[u8]) -> Answer<HashMap<String, String>> {
    let mut fields = Fields::after_header(bytes)?;
    let (_throttle_ms, _resources, _code, _message) = (fields.int()?, fields.int()?, fields.short()?, fields.text()?);
    let (_kind, _name, mut settings) = (fields.take(1)?, fields.text()?, HashMap::new());
    for _ in 0..fields.int()? {
        let (name, value, _flags, _no_synonyms) = (fields.text()?, fields.text()?, fields.take(3)?, fields.int()?);
        settings.extend(name.zip(value));
    }
    Ok(settings)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn after_header(bytes: &'a [u8]) -> Answer<Self> {
        let mut fields = Self(bytes);
        fields.int().map(|_correlation_id| fields)
    }

    fn take(&mut self, length: i32) -> Answer<&'a [u8]> {
        self.0.split_off(..length.max(0) as usize).ok_or("the broker's answer is cut short")
    }

    fn short(&mut self) -> Answer<i16> {
        self.take(2).map(|bytes| i16::from_be_bytes([bytes[0], bytes[1]]))
    }

    fn int(&mut self) -> Answer<i32> {
        self.take(4).map(|bytes| i32::from_be_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
    }

    fn text(&mut self) -> Answer<Option<String>> {
        let length = self.short()?;
        self.take(length.into()).map(|bytes| (length >= 0).then(|| String::from_utf8_lossy(bytes).into_owned()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn an_arbitrary_answer_gives_no_more_entries_than_it_has_bytes(
            bytes in prop::collection::vec(prop_oneof![4 => Just(0), 2 => 0..4_u8, 1 => any::<u8>()], 0..80)
        ) {
            crate::in_little_memory(|| (handshake_answer(&bytes).is_ok(), login_answer(&bytes).is_ok()));
            let topics = crate::in_little_memory(|| create_answer(&bytes)).map_or(0, |topics| topics.len());
            let settings = crate::in_little_memory(|| describe_answer(&bytes)).map_or(0, |settings| settings.len());
            prop_assert!(topics.max(settings) <= bytes.len() / 6);
        }
    }
}
