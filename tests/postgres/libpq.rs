//! A URL and an environment get the verdict here that they get from psql.
//!
//! The server lets the user `only_tls` in only with TLS, and `never_tls` only without. `oncebox` needs the client
//! certificate.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures_util::{StreamExt, stream};
use tokio::process::Command;

use crate::support::operator::{Ran, run};
use crate::support::plain_sql::value;
use crate::support::process::cli;
use crate::support::replica_set::ReplicaSet;
use crate::support::world::World;
use crate::support::{assert_mentions, socket, variable};

/// A connection string, variables with spaces between them, and what a refusal must mention.
type Case<'a> = (&'a str, &'a str, Option<&'a str>);

struct Scene {
    home: tempfile::TempDir,
    /// What each `{word}` of a case stands for.
    words: Vec<(&'static str, String)>,
}

impl Scene {
    fn new(url: &url::Url, name: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let words = vec![
            ("{port}", url.port().unwrap().to_string()),
            ("{user}", name.to_owned()),
            ("{certs}", variable("TEST_CERTIFICATES")),
            ("{home}", home.path().to_str().unwrap().to_owned()),
        ];
        Self { home, words }
    }

    fn fill(&self, text: &str) -> String {
        self.words.iter().fold(text.to_owned(), |text, (word, meaning)| text.replace(word, meaning))
    }

    fn write(&self, name: &str, text: &str, mode: u32) {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, self.fill(text)).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }

    async fn run(&self, command: &mut Command, variables: &str) -> Ran {
        let variables = self.fill(&format!("HOME={{home}} PGOPTIONS=-csearch_path={{user}} {variables}"));
        run(command.envs(variables.split_whitespace().filter_map(|pair| pair.split_once('=')))).await
    }

    async fn ours(&self, text: &str, variables: &str) -> Ran {
        self.run(cli().arg("audit").env("DATABASE_URL", self.fill(text)), variables).await
    }

    async fn assert_agrees_with_psql(&self, cases: &[Case<'_>]) {
        let compare = async |&(text, variables, refusal): &Case<'_>| {
            let mut psql = Command::new("psql");
            let psql =
                self.run(psql.args(["-X", "-w", "-c", "TABLE oncebox_audit", &self.fill(text)]), variables).await;
            let ours = self.ours(text, variables).await;
            let report = format!("{text} with {variables}\npsql: {}\nours: {}", psql.stderr, ours.stderr);
            assert_eq!([psql.code == 0, ours.code == 0], [refusal.is_none(); 2], "{report}");
            assert!(ours.stderr.contains(refusal.unwrap_or_default()) && !ours.stderr.contains("s3cret"), "{report}");
        };
        stream::iter(cases).for_each_concurrent(4, compare).await;
    }
}

fn copy_secret(from: &Path, scene: &Scene, name: &str) {
    scene.write(name, &std::fs::read_to_string(from).unwrap(), 0o600);
}

#[tokio::test]
async fn urls_variables_and_files_mean_what_they_mean_to_psql() {
    let world = World::new().await;
    let (scene, name) = (Scene::new(&world.database.url, &world.name), &world.name);
    world.rows(&format!("CREATE ROLE {name} LOGIN SUPERUSER PASSWORD 'a?s3cret+b:c' IN ROLE with_password")).await;
    let escaped = r"a?s3cret+b\:c";
    scene.write(".pgpass", &format!("# shop\n*:*:*:other:no\n127.0.0.1:{{port}}:*:{{user}}:{escaped}\n"), 0o600);
    scene.write("open-to-all", &format!("*:*:*:*:{escaped}"), 0o644);
    scene.write(".pg_service.conf", "[shop]\nhost=127.0.0.1\nport={port}\ndbname=oncebox\nuser=only_tls\n", 0o600);
    let certificates = Path::new(&variable("TEST_CERTIFICATES")).to_owned();
    for (from, to) in [("ca.pem", "root.crt"), ("client.pem", "postgresql.crt"), ("client.key", "postgresql.key")] {
        copy_secret(&certificates.join(from), &scene, &format!("trusting/.postgresql/{to}"));
    }
    copy_secret(&certificates.join("other-ca.pem"), &scene, "distrusting/.postgresql/root.crt");
    let _socket = socket::forward(&scene.home.path().join(scene.fill(".s.PGSQL.{port}")), &world.database.url);

    let at = |user: &str, query: &str| format!("postgres://{user}@localhost:{{port}}/oncebox?{query}");
    let with_certificate = "sslmode=require&sslcert={certs}/client.pem&sslkey={certs}/encrypted.key&sslpassword";
    scene
        .assert_agrees_with_psql(&[
            // The forms of a connection string.
            ("host=127.0.0.1 port = {port} user='postgres' dbname=oncebox", "", None),
            ("postgresql://", "PGHOST=127.0.0.1 PGPORT={port} PGUSER=postgres PGDATABASE=oncebox", None),
            (
                "postgres://nobody@nowhere.invalid:1/none?host=127.0.0.1&port={port}&user=postgres&dbname=oncebox",
                "",
                None,
            ),
            ("hostaddr=127.0.0.1 port={port} user=only_tls dbname=oncebox", "", None),
            ("host=127.0.0.1,localhost port=1,{port} user=postgres dbname=oncebox", "", None),
            ("host={home} port={port} user=never_tls dbname=oncebox sslmode=verify-full", "", None),
            ("service=shop", "PGUSER=nobody", None),
            ("sslmode=disable", "PGSERVICE=shop", Some("pg_hba.conf")),
            ("service=other", "", Some("no service file has the service `other`")),
            (
                &at("postgres", "keepalives_count=5&keepalives_idle=30&tcp_user_timeout=9000&client_encoding=UTF8"),
                "",
                None,
            ),
            (&at("postgres", "target_session_attrs=primary&gssencmode=disable&fallback_application_name=a"), "", None),
            (&at("postgres", "target_session_attrs=standby"), "", Some("not a standby")),
            (&at("postgres", "target_session_attrs=prefer-standby"), "", None),
            (&at("postgres", "pool_size=5"), "", Some("`pool_size` is not a parameter")),
            (&at("postgres", "connect_timeout=soon"), "", Some("`connect_timeout` in DATABASE_URL")),
            // Passwords.
            (&at("{user}:a?s3cret+b:c", "channel_binding=require"), "", None),
            (&at("{user}:a?s3cret+b:c", "channel_binding=require&sslmode=disable"), "", Some("channel binding")),
            (&at("{user}", ""), "PGPASSWORD=a?s3cret+b:c", None),
            (&at("{user}:s3cret", ""), "PGPASSWORD=a?s3cret+b:c", Some("check the user and the password")),
            ("postgres://127.0.0.1:{port}/oncebox", "PGUSER={user}", None),
            (&at("{user}", ""), "", Some("password missing")),
            (&at("{user}", ""), "PGPASSFILE={home}/open-to-all", Some("chmod it to 0600")),
            // TLS.
            (&at("only_tls", ""), "", None),
            (&at("only_tls", "sslmode=allow"), "", None),
            (&at("only_tls", ""), "PGSSLMODE=disable", Some("pg_hba.conf")),
            (&at("never_tls", ""), "", None),
            (&at("never_tls", "sslmode=allow"), "PGSSLMODE=require", None),
            (&at("never_tls:ab?cd", "sslmode=require"), "", Some("pg_hba.conf")),
            (&at("never_tls", "ssl=true"), "", Some("pg_hba.conf")),
            (&at("never_tls", ""), "PGREQUIRESSL=1", Some("pg_hba.conf")),
            (&at("never_tls", "sslmode="), "PGSSLMODE=require", Some("`sslmode` in DATABASE_URL")),
            (&at("never_tls", ""), "PGSSLMODE=", Some("`sslmode` in PGSSLMODE")),
            (&at("postgres", ""), "PGSSLROOTCERT= PGPASSWORD= PGSSLMINPROTOCOLVERSION= PGHOSTADDR=", None),
            (&at("postgres", "channel_binding="), "", Some("`channel_binding` in DATABASE_URL")),
            (&at("postgres", ""), "PGSSLMODE=strict", Some("`sslmode` in PGSSLMODE")),
            (&at("postgres", ""), "PGSSLMODE=verify-full PGSSLROOTCERT={certs}/ca.pem", None),
            (&at("postgres", "host=127.0.0.1"), "PGSSLMODE=verify-full PGSSLROOTCERT={certs}/ca.pem", Some("mismatch")),
            (&at("postgres", "host=127.0.0.1"), "PGSSLMODE=verify-ca PGSSLROOTCERT={certs}/ca.pem", None),
            (&at("postgres", "sslmode=require"), "HOME={home}/distrusting", Some("certificate verify failed")),
            (&at("postgres", "sslmode=verify-ca&sslcrl={certs}/revoked.crl"), "HOME={home}/trusting", Some("revoked")),
            (&at("only_tls", "ssl_min_protocol_version=TLSv1&ssl_max_protocol_version=TLSv1.1"), "", Some("TLS")),
            (&at("oncebox", "sslmode=verify-full"), "HOME={home}/trusting", None),
            (&at("oncebox", &format!("{with_certificate}=oncebox-secret")), "", None),
            (&at("oncebox", &format!("{with_certificate}=s3cret")), "", Some("its password is wrong")),
        ])
        .await;

    for (query, variables, name) in [
        ("gssencmode=require", "", "`gssencmode` in DATABASE_URL"),
        ("", "PGREQUIREAUTH=scram-sha-256", "`require_auth` in PGREQUIREAUTH"),
    ] {
        assert_mentions(
            scene.ours(&at("postgres", query), variables).await.ended_with(1),
            &[name, "cannot be honoured"],
        );
    }
}

#[tokio::test]
async fn a_server_without_tls_is_refused_where_psql_refuses_it_and_a_real_standby_is_told_from_its_primary() {
    let servers = ReplicaSet::start("postgres", None).await;
    run(cli().arg("migrate").env("DATABASE_URL", servers.primary.as_str())).await.ended_with(0);
    let (standby, mut scene) = (servers.add_standby().await, Scene::new(&servers.primary, "public"));
    scene.words.push(("{standby}", standby.url.port().unwrap().to_string()));
    let plain = "postgres://postgres@127.0.0.1:{port}/oncebox";
    let on_standby = |role| format!("postgres://postgres@127.0.0.1:{{standby}}/oncebox?target_session_attrs={role}");
    scene
        .assert_agrees_with_psql(&[
            (plain, "", None),
            ("postgres://postgres:ab?cd@127.0.0.1:{port}/oncebox?sslmode=require", "", Some("does not support TLS")),
            (plain, "PGSSLMODE=require", Some("`sslmode` in PGSSLMODE demands TLS")),
            (plain, "PGSSLMODE=verify-full", Some("does not support TLS")),
            (&on_standby("standby"), "", None),
            (&on_standby("primary"), "", Some("the server is a standby")),
        ])
        .await;

    let url = "postgres://postgres@127.0.0.1:{port},127.0.0.1:{standby}/oncebox?target_session_attrs=prefer-standby";
    let url = scene.fill(url) + "&application_name=prefers";
    let _pool =
        oncebox::postgres::pool(&oncebox::Settings::builder().set("database.url", url).build().unwrap()).await.unwrap();
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'prefers'";
    assert_eq!(value(&standby.url, sessions).await, "1");
}
