//! Gathers the settings from a file, the environment and the builder, in that order of rising precedence. An unknown
//! key is an error, and no error quotes text that may hold a password.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use config::{Config, File, FileFormat, ValueKind};

use super::check::check;
use super::topics::with_topic_key;
use super::{Credential, Sections, Settings, explain};
use crate::model::text::sanitize;
use crate::{BoxError, Error, Result};

const SERVER_VARIABLES: [(&str, &str); 3] =
    [("DATABASE_URL", "database.url"), ("KAFKA_BROKERS", "kafka.brokers"), ("SCHEMA_REGISTRY_URL", "registry.url")];
const SECTION_PREFIXES: [&str; 8] =
    ["DATABASE_", "KAFKA_", "REGISTRY_", "OUTBOX_", "CONSUMER_", "INBOX_", "HISTORY_", "ALERTS_"];

/// Gathers [`Settings`]. The environment wins over the file, and [`set`](Self::set) over both.
#[derive(Clone, Default)]
#[must_use]
pub struct SettingsBuilder {
    file: Option<PathBuf>,
    variables: Vec<(String, String)>,
    overrides: Vec<(String, String)>,
    database_password: Option<Credential>,
    kafka_token: Option<Credential>,
    registry_token: Option<Credential>,
}

impl SettingsBuilder {
    /// Reads a `.yaml`, `.yml` or `.toml` file.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.file = Some(path.into());
        self
    }

    /// Reads `DATABASE_URL`, `KAFKA_BROKERS`, `SCHEMA_REGISTRY_URL` and `ONCEBOX_<SECTION>__<KEY>`.
    pub fn env(mut self) -> Self {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        self.variables = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        self
    }

    /// Sets one key, such as `outbox.batch-size`. A list is written with commas.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.overrides.push((key.to_owned(), value.to_string()));
        self
    }

    /// Gives Kafka's OAUTHBEARER mechanism its tokens. `fetch` returns one with the time at which it expires.
    ///
    /// It runs on a thread of its own and may block. All clients share its token, and it is called again once half of
    /// the token's lifetime has passed.
    pub fn kafka_token(
        mut self,
        fetch: impl Fn() -> Result<(String, SystemTime), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.kafka_token = Some(Credential::fetched("the hook `kafka_token`", fetch));
        self
    }

    /// Like [`kafka_token`](Self::kafka_token), for the password of each connection that oncebox opens by itself.
    pub fn database_password(
        mut self,
        fetch: impl Fn() -> Result<(String, SystemTime), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.database_password = Some(Credential::fetched("the hook `database_password`", fetch));
        self
    }

    /// Like [`kafka_token`](Self::kafka_token), for the registry's bearer token.
    pub fn registry_token(
        mut self,
        fetch: impl Fn() -> Result<(String, SystemTime), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.registry_token = Some(Credential::fetched("the hook `registry_token`", fetch));
        self
    }

    /// Reads the sources and checks every value.
    pub fn build(self) -> Result<Settings> {
        let mut config = Config::builder();
        if let Some(path) = &self.file {
            config = config.add_source(file_source(path)?);
        }
        for (key, value) in keys_from_variables(&self.variables)?.into_iter().chain(self.overrides) {
            let key = with_topic_key(key);
            let mut layer = Config::builder().set_override(&key, value);
            // A secret has one source, so a later one replaces the other.
            for (source, other) in [(".file", ".command"), (".file", ".lifetime-ms"), (".command", ".file")] {
                if let Some(secret) = key.strip_suffix(source) {
                    layer = layer.and_then(|layer| layer.set_override(format!("{secret}{other}"), ValueKind::Nil));
                }
            }
            let not_a_setting = |_| Error::settings(format!("`{}` is not a setting", sanitize(&key)));
            config = config.add_source(layer.and_then(|layer| layer.build()).map_err(not_a_setting)?);
        }
        let mut sections: Sections = config.build().and_then(Config::try_deserialize).map_err(explain::error)?;
        sections.database.password = self.database_password.or(sections.database.password);
        sections.kafka.token = self.kafka_token.or(sections.kafka.token);
        sections.registry.token = self.registry_token.or(sections.registry.token);
        check(&sections)?;
        if let Some(oauth) = &sections.kafka.oauth {
            sections.kafka.token = Some(oauth.credential("the request to `kafka.oauth.token-url`", || Ok(Vec::new())));
        }
        Ok(Settings(sections))
    }
}

impl fmt::Debug for SettingsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SettingsBuilder").field("file", &self.file).finish_non_exhaustive()
    }
}

fn file_source(path: &Path) -> Result<impl config::Source + Send + Sync + 'static> {
    let refuse =
        |why: &dyn fmt::Display| Error::settings(format!("cannot read the settings file {}: {why}", path.display()));
    let format = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "yaml" || extension == "yml" => FileFormat::Yaml,
        Some(extension) if extension == "toml" => FileFormat::Toml,
        _ => return Err(refuse(&"its name must end in .yaml, .yml or .toml")),
    };
    let text = std::fs::read_to_string(path).map_err(|error| refuse(&error))?;
    Ok(File::from_str(text.trim_start_matches('\u{feff}'), format))
}

fn keys_from_variables(variables: &[(String, String)]) -> Result<Vec<(String, String)>> {
    let mut keys = Vec::new();
    // An empty variable is how Compose and Helm spell "not set".
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        if let Some((_, key)) = SERVER_VARIABLES.iter().find(|(variable, _)| variable == name) {
            keys.insert(0, ((*key).to_owned(), value.clone()));
        } else if let Some(path) = name.strip_prefix("ONCEBOX_").filter(|_| !is_service_link(name, value)) {
            if path.contains("__") {
                keys.push((path.to_lowercase().replace("__", ".").replace('_', "-"), value.clone()));
            } else if let Some(section) = SECTION_PREFIXES.iter().find(|section| path.starts_with(**section)) {
                let meant = name.replacen(section, &format!("{section}_"), 1);
                return Err(Error::settings(format!(
                    "{name} is not a setting: two underscores follow the section, as in {meant}"
                )));
            }
        }
    }
    Ok(keys)
}

/// Kubernetes sets variables for each Service in the namespace, such as `oncebox-kafka`.
fn is_service_link(name: &str, value: &str) -> bool {
    let words: Vec<_> = name.split('_').collect();
    let is_protocol = |word: &str| ["TCP", "UDP", "SCTP"].iter().any(|protocol| protocol.eq_ignore_ascii_case(word));
    match words[..] {
        [.., "SERVICE", "HOST"] => value.parse::<std::net::IpAddr>().is_ok(),
        [.., "PORT"] if value.split_once("://").is_some_and(|(scheme, _)| is_protocol(scheme)) => true,
        _ => {
            let is_port = |text: &str| text.parse::<u16>().is_ok();
            words.windows(3).any(|it| it[0] == "PORT" && is_port(it[1]) && is_protocol(it[2]))
                || words.windows(2).any(|it| it == ["SERVICE", "PORT"]) && is_port(value)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{StartFrom, TopicSettings};

    fn load(name: &str, text: &str, variables: &[(&str, &str)]) -> Result<Settings> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        SettingsBuilder { variables, ..Settings::builder().file(path) }.build()
    }

    fn refusal(name: &str, text: &str, variables: &[(&str, &str)]) -> String {
        load(name, text, variables).unwrap_err().to_string()
    }

    #[test]
    fn a_count_is_never_guessed_from_a_word_or_a_fraction() {
        for value in ["off", "false", "0.4", "-1", "30d"] {
            let refusal = refusal("s.yaml", &format!("outbox:\n  cleanup-retention-days: {value}\n"), &[]);
            assert!(refusal.contains("whole number") && refusal.contains("cleanup-retention-days"), "{refusal}");
        }
    }

    #[test]
    fn a_password_in_the_wrong_place_is_not_repeated() {
        for (text, named) in [
            ("database: host=db password=s3cret", "`database`"),
            ("database: {url:postgres://app:s3cret@db/shop}", "`url:"),
            ("kafka:\n  sasl.password:s3cret", "`kafka`"),
            ("kafka:\n  properties: {sasl.password:s3cret, a: b}", "`sasl.password:"),
        ] {
            let refusal = refusal("s.yaml", text, &[]);
            assert!(refusal.contains(named) && !refusal.contains("s3cret"), "{refusal}");
        }
    }

    #[test]
    fn an_empty_file_or_section_gives_the_defaults() {
        for text in ["", "# nothing\n", "outbox:\n  # batch-size: 5\n"] {
            let outbox = load("s.yaml", text, &[]).unwrap().0.outbox;
            assert_eq!(outbox.poll_interval, Duration::from_millis(500));
            assert_eq!((outbox.max_retries, outbox.cleanup_retention_days), (3, 30));
            assert_eq!(outbox.cleanup_cron, "0 0 3 * * *");
        }
    }

    #[test]
    fn the_environment_overrides_yaml_and_toml() {
        let variables = [
            ("ONCEBOX_OUTBOX__CLEANUP_RETENTION_DAYS", "0"),
            ("ONCEBOX_CONSUMER__RETRY_DELAYS_MS", "10, 20"),
            ("ONCEBOX_KAFKA__PRODUCER__LINGER_MS", "9"),
            ("KAFKA_BROKERS", "env:1"),
            ("ONCEBOX_SERVICE_HOST", "10.0.0.1"),
        ];
        let yaml = "outbox: {batch-size: 7, cleanup-retention-days: 9}\nconsumer: {retry-delays-ms: [1, 2, 3]}\n\
                    kafka: {brokers: [file:1], producer: {linger.ms: 1, compression.type: lz4}}";
        let toml = "\u{feff}[outbox]\r\nbatch-size = 7\r\ncleanup-retention-days = 9\r\n\
                    [kafka.producer]\r\nlinger.ms = 1\r\n\"compression.type\" = 'lz4'\r\n";
        for (name, text) in [("s.yml", yaml), ("S.TOML", toml)] {
            let settings = load(name, text, &variables).unwrap();
            assert_eq!(settings.kafka_brokers().unwrap(), "env:1");
            let settings = settings.0;
            assert_eq!((settings.outbox.batch_size, settings.outbox.cleanup_retention_days), (7, 0));
            assert_eq!(settings.consumer.retry_delays, [10, 20].map(Duration::from_millis));
            assert_eq!(settings.kafka.producer.0["linger.ms"], "9");
            assert_eq!(settings.kafka.producer.0["compression.type"], "lz4");
        }
    }

    #[test]
    fn a_topic_takes_each_value_from_the_code_then_its_own_keys_then_the_consumers_however_it_is_spelled() {
        let yaml = "consumer:\n  batch-size: 9\n  breaker: true\n  topics:\n    idle:\n    shop.Order_events:\n      \
                    concurrency: 2\n      rate-limit: 0.5\n      retry-delays-ms: []\n      start-from: 2026-01-31\n";
        let toml = "[consumer]\nbatch-size = 9\nbreaker = true\n[consumer.topics.shop.Order_events]\nconcurrency = 2\n\
                    rate-limit = 0.5\nretry-delays-ms = []\nstart-from = 2026-01-31T01:00:00+01:00\n";
        let variables = [("ONCEBOX_CONSUMER__TOPICS__SHOP_ORDER_EVENTS__CONCURRENCY", "3")];
        for (name, text) in [("s.yaml", yaml), ("s.toml", toml)] {
            let consumer = load(name, text, &variables).unwrap().0.consumer;
            let own = consumer.of_topic("shop.Order_events", &TopicSettings::new(), false);
            assert_eq!((own.concurrency, own.rate_limit, own.batch_size, own.breaker), (3, Some(0.5), 9, true));
            let midnight = StartFrom::Time("2026-01-31T00:00:00Z".parse().unwrap());
            assert_eq!((own.retry_delays.len(), own.start_from), (0, midnight));
            let in_code = consumer.of_topic("shop.Order_events", &TopicSettings::new().concurrency(4), false);
            let other = consumer.of_topic("other", &TopicSettings::new(), true);
            assert_eq!((in_code.concurrency, other.concurrency, other.batch_size), (4, 16, 9));
        }
        let set = Settings::builder().set("consumer.topics.a-b.batch-size", 2).set("consumer.topics.a.B.batch-size", 3);
        assert_eq!(set.build().unwrap().0.consumer.of_topic("a_b", &TopicSettings::new(), false).batch_size, 3);
    }

    #[test]
    fn the_variables_that_kubernetes_sets_for_a_service_are_no_settings() {
        for service in ["ONCEBOX", "ONCEBOX_KAFKA", "ONCEBOX_DATABASE_RW", "ONCEBOX_CONSUMER__EU"] {
            for (ending, value) in [
                ("SERVICE_HOST", "10.0.0.1"),
                ("SERVICE_PORT", "9092"),
                ("SERVICE_PORT_TCP_CLIENTS", "9092"),
                ("PORT", "tcp://10.0.0.1:9092"),
                ("PORT_9092_TCP", "tcp://10.0.0.1:9092"),
                ("PORT_9092_TCP_PROTO", "tcp"),
                ("PORT_9092_TCP_PORT", "9092"),
                ("PORT_53_UDP_ADDR", "fd00::1"),
            ] {
                load("s.yaml", "", &[(&format!("{service}_{ending}"), value)]).unwrap();
            }
        }
        assert!(refusal("s.yaml", "", &[("ONCEBOX_DATABASE_PORT", "5432")]).contains("not a setting"));
    }

    #[tokio::test]
    async fn a_secret_comes_from_text_a_file_or_a_command_and_the_environment_replaces_its_source() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let in_file = format!("database: {{password: {{file: {}}}}}", file.path().display());
        let password = |text, variables: &[_]| load("s.yaml", text, variables).unwrap().0.database.password.unwrap();
        let from_file = password(&in_file, &[]);
        assert!(from_file.text().await.unwrap_err().to_string().contains("the file is empty"));
        for (saved, read) in [("one\n", "one"), ("\u{feff}two\r\n", "two")] {
            std::fs::write(&file, saved).unwrap();
            assert_eq!(from_file.text().await.unwrap(), read);
        }
        let (plain, command) = ("ONCEBOX_DATABASE__PASSWORD", "ONCEBOX_DATABASE__PASSWORD__COMMAND");
        assert_eq!(password(&in_file, &[(plain, "text")]).text().await.unwrap(), "text");
        assert_eq!(password(&in_file, &[(command, "echo a | tr a b")]).text().await.unwrap(), "b");
        assert_eq!(password("database: {password: {command: [echo, $HOME]}}", &[]).text().await.unwrap(), "$HOME");
        let (path, timed) = (file.path().to_str().unwrap(), "database: {password: {command: x, lifetime-ms: 9000}}");
        assert_eq!(password(timed, &[("ONCEBOX_DATABASE__PASSWORD__FILE", path)]).text().await.unwrap(), "two");
        let failed = password("", &[(command, "echo s3cret; echo no role >&2; exit 3")]).text().await.unwrap_err();
        assert_eq!(failed.to_string(), "its command failed: it ended with exit status: 3: no role");
        assert!(refusal("s.yaml", "alerts: {slack-url: {command: x}}", &[]).contains("the one key `file`"));
    }

    #[test]
    fn an_unknown_key_is_named() {
        assert!(refusal("s.yaml", "outbox: {batch-sise: 1}", &[]).contains("`batch-sise`"));
        assert!(refusal("s.toml", "[outbocks]\na = 1", &[]).contains("`outbocks`"));
        assert!(refusal("s.yaml", "", &[("ONCEBOX_OUTBOX__MAX_RETRY", "1")]).contains("`max-retry`"));
        assert!(refusal("s.yaml", "", &[("ONCEBOX_OUTBOX_BATCH_SIZE", "1")]).contains("ONCEBOX_OUTBOX__BATCH_SIZE"));
    }

    #[test]
    fn a_bad_value_is_refused_with_its_key() {
        for (text, key) in [
            ("outbox: {batch-size: 0}", "batch-size"),
            ("outbox: {batch-size: -1}", "batch-size"),
            ("outbox: {batch-size: 4294967297}", "batch-size"),
            ("outbox: {poll-interval-ms: 5s}", "poll-interval-ms"),
            ("outbox: {cleanup-cron: nightly}", "cleanup-cron"),
            ("outbox: {cleanup-cron: 0 0 3 31 2 *}", "cleanup-cron"),
            ("outbox: {cleanup-time-zone: Mars/Olympus}", "cleanup-time-zone"),
            ("inbox: {cleanup-retention-days: 0}", "inbox.cleanup-retention-days"),
            ("alerts: {smtp-url: 'smtp://mail'}", "alerts.email-to"),
            ("consumer: {retry-delays-ms: [1s]}", "retry-delays-ms"),
            ("consumer: {hold-keys: sometimes}", "hold-keys"),
            ("consumer: {start-from: 2026-01-31T09:00:00}", "start-from"),
            ("consumer: {topics: [orders]}", "consumer.topics"),
            ("consumer: {topics: {orders: 4}}", "consumer.topics"),
            ("consumer: {topics: {orders: {rate: 4}}}", "`rate`"),
            ("consumer: {topics: {orders: {rate-limit: 10/s}}}", "rate-limit"),
            ("consumer: {topics: {orders: {rate-limit: nan}}}", "rate-limit"),
            ("consumer: {topics: {orders: {concurrency: 0}}}", "consumer.topics.orders.concurrency"),
            ("registry: {url: 'localhost:8081'}", "registry.url"),
            ("kafka: {brokers: 'a:1 b:2'}", "kafka.brokers"),
        ] {
            let message = refusal("s.yaml", text, &[]);
            assert!(message.contains(key), "{message}");
        }
    }

    #[test]
    fn a_wrong_setting_is_answered_with_what_is_allowed() {
        let holds = "expected one of `never`, `while-retrying`, `after-dead-letter`";
        for (text, expected) in [
            ("consumer: {hold-keys: always}", format!("`consumer.hold-keys`: unknown value `always`, {holds}")),
            ("consumer: {hold-keys: false}", format!("`consumer.hold-keys`: unknown value `false`, {holds}")),
            (
                "consumer: {topics: {a: {hold-keys: x}}}",
                format!("`consumer.topics`: topic `a`: `hold-keys`: unknown value `x`, {holds}"),
            ),
            ("consumer: {unknown-events: drop}", "unknown value `drop`, expected `dead-letter` or `skip`".into()),
            ("registry: {schema-id-in: body}", "expected `prefix` or `header`".into()),
            ("registry: {subject-strategy: x}", "expected one of `topic`, `record`, `topic-record`".into()),
            ("consumer: {breaker: maybe}", "`consumer.breaker`: expected `true` or `false`".into()),
            ("inbox: {days: 1}", "`inbox`: unknown key `days`, expected `cleanup-retention-days`".into()),
            ("inbox: 5", "`inbox`: expected keys with their values".into()),
            ("kafka: {oauth: {client-id: a, client-secret: b}}", "`kafka.oauth.token-url` is missing".into()),
        ] {
            let message = refusal("s.yaml", text, &[]);
            assert!(message.ends_with(&expected), "{message}");
        }
    }

    #[test]
    fn kafka_properties_that_break_a_promise_are_refused() {
        for property in [
            "acks: 0",
            "topic.acks: 1",
            "enable.auto.offset.store: true",
            "auto.offset.reset: latest",
            "partitioner: random",
        ] {
            let message = refusal("s.yaml", &format!("kafka: {{properties: {{{property}}}}}"), &[]);
            assert!(message.contains(&property.replace(": ", "=")), "{message}");
        }
    }

    #[test]
    fn secrets_reach_neither_errors_nor_debug_output() {
        let syntax = refusal("s.toml", "[database]\nurl = postgres://app:s3cret@db/shop", &[]);
        assert!(syntax.contains("line 2"), "{syntax}");
        let misplaced = refusal("s.yaml", "database: postgres://app:s3cret@db/shop", &[]);
        let text = "database: {url: 'postgres://app:s3cret@db/shop'}\nkafka: {properties: {sasl.password: s3cret}}\n\
                    alerts: {slack-url: 'https://hooks.example/s3cret'}\nregistry: {token: s3cret}";
        let debug = format!("{:?}", load("s.yaml", text, &[]).unwrap());
        for shown in [syntax, misplaced, debug] {
            assert!(!shown.contains("s3cret"), "{shown}");
        }
    }
}
