//! Email to several recipients, of whom the mail server refuses some.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::task::JoinSet;

use crate::support::operator::run;
use crate::support::process::cli;
use crate::support::world::World;
use crate::support::{assert_mentions, until};

#[derive(Default)]
struct Seen {
    greeting: String,
    /// How often each recipient was named.
    tries: HashMap<String, usize>,
    /// A recipient for each mail that it got.
    delivered: Vec<String>,
}

/// Refuses `gone` for good, and `busy` the first two times. Mailpit cannot refuse for one test alone.
struct MailServer {
    url: String,
    seen: Arc<Mutex<Seen>>,
    _task: JoinSet<()>,
}

impl MailServer {
    async fn start() -> Self {
        let (listener, seen) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Seen>>::default());
        let (url, shared) = (format!("smtp://{}?tls=none", listener.local_addr().unwrap()), seen.clone());
        let serve = async move {
            while let Ok((client, _)) = listener.accept().await {
                converse(client, &shared).await.ok();
            }
        };
        Self { url, seen, _task: JoinSet::from_iter([serve]) }
    }

    fn mailing<'c>(&self, command: &'c mut Command, to: &[&str]) -> &'c mut Command {
        let to: Vec<_> = to.iter().map(|name| format!("{name}@example.com")).collect();
        command.env("ONCEBOX_ALERTS__SMTP_URL", &self.url).env("ONCEBOX_ALERTS__EMAIL_FROM", "oncebox@example.com");
        command.env("ONCEBOX_ALERTS__EMAIL_TO", to.join(","))
    }

    fn delivered(&self) -> Vec<String> {
        self.seen.lock().unwrap().delivered.clone()
    }
}

async fn converse(client: TcpStream, seen: &Mutex<Seen>) -> std::io::Result<()> {
    let (from, mut to) = client.into_split();
    let (mut lines, mut recipients) = (BufReader::new(from).lines(), Vec::new());
    to.write_all(b"220 ready\r\n").await?;
    while let Some(line) = lines.next_line().await? {
        let mut answer = "250 ok";
        if let Some(name) = line.strip_prefix("EHLO ") {
            name.clone_into(&mut seen.lock().unwrap().greeting);
        } else if let Some((name, _)) = line.strip_prefix("RCPT TO:<").and_then(|address| address.split_once('@')) {
            match (name, *seen.lock().unwrap().tries.entry(name.to_owned()).and_modify(|n| *n += 1).or_insert(1)) {
                ("gone", _) => answer = "550 no such user",
                ("busy", ..=2) => answer = "450 try again later",
                _ => recipients.push(name.to_owned()),
            }
        } else if line == "DATA" {
            to.write_all(b"354 go on\r\n").await?;
            while lines.next_line().await?.is_some_and(|line| line != ".") {}
            seen.lock().unwrap().delivered.append(&mut recipients);
        }
        to.write_all(format!("{answer}\r\n").as_bytes()).await?;
    }
    Ok(())
}

async fn raise_alert(world: &World) {
    world.rows("INSERT INTO oncebox_alert (kind, topic, detail) VALUES ('backlog', 'orders', 'it waits')").await;
}

#[tokio::test]
async fn alerts_test_names_a_refused_recipient_and_reaches_the_others() {
    let server = MailServer::start().await;
    let report = run(server.mailing(cli().args(["alerts", "test"]), &["ada", "gone", "bob"])).await.ended_with(4);
    assert_eq!(server.delivered(), ["ada", "bob"]);
    assert_mentions(report, &["gone@example.com", "no such user"]);
}

#[tokio::test]
async fn the_greeting_is_the_machines_name_or_the_urls_path() {
    let server = MailServer::start().await;
    let mut command = cli();
    run(server.mailing(command.args(["alerts", "test"]), &["ada", "bob"])).await.ended_with(0);
    assert_eq!(server.seen.lock().unwrap().greeting, whoami::hostname().unwrap());
    run(command.env("ONCEBOX_ALERTS__SMTP_URL", server.url.replace('?', "/app.example.com?"))).await.ended_with(0);
    assert_eq!(server.seen.lock().unwrap().greeting, "app.example.com");
}

#[tokio::test]
async fn each_recipient_that_exists_gets_an_alert_once_and_the_refusals_are_logged() {
    let (world, server) = (World::new().await, MailServer::start().await);
    let relay = world.start(server.mailing(&mut world.command("relay"), &["busy", "gone", "ada"]));
    raise_alert(&world).await;
    world.until_count("oncebox_alert WHERE delivered_at IS NOT NULL", 1).await;
    assert_eq!(server.delivered(), ["ada", "busy"]);
    assert_mentions(relay.terminate().await, &["gone@example.com", "no such user", "busy@example.com"]);
}

#[tokio::test]
async fn an_alert_that_no_recipient_got_is_kept() {
    let (world, server) = (World::new().await, MailServer::start().await);
    let relay = world.start(server.mailing(&mut world.command("relay"), &["gone", "gone"]));
    raise_alert(&world).await;
    until(async || relay.output(), |output| output.contains("will be sent again")).await;
    relay.terminate().await;
    assert_eq!(world.rows("SELECT delivered_at FROM oncebox_alert").await, ["NULL"]);
}
