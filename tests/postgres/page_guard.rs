//! Who may use the page.

use reqwest::Client;
use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::world::World;

#[tokio::test]
async fn other_host_names_and_other_sites_are_refused() {
    let world = World::new().await;
    let page = world.start(&mut world.command("ui --listen 127.0.0.1:0"));
    let (url, client) = (page.until_url().await, Client::builder().no_proxy().build().unwrap());
    for (host, status) in
        [("localhost:1", 200), ("[::1]:1", 200), ("evil.example", 403), ("localhost.evil.example", 403)]
    {
        for path in ["/", "/api/status"] {
            assert_eq!(
                client.get(format!("{url}{path}")).header("host", host).send().await.unwrap().status(),
                status,
                "{host}"
            );
        }
    }
    let front = client.get(&url).send().await.unwrap();
    assert_mentions(front.headers()["content-security-policy"].to_str().unwrap(), &["default-src 'self'"]);

    let change = |selection: Value| selection.to_string();
    let (all, json) = (change(json!({ "all": true })), "application/json");
    for (header, kind, body, status) in [
        (("origin", &*url), json, &all, 200),
        (("origin", "http://evil.example"), json, &all, 403),
        (("origin", "null"), json, &all, 403),
        (("sec-fetch-site", "same-site"), json, &all, 403),
        (("origin", &url), "text/plain", &all, 415),
        (("origin", &url), json, &change(json!({})), 400),
        (("origin", &url), json, &change(json!({ "all": true, "topik": "orders" })), 422),
    ] {
        let request = client
            .post(format!("{url}/api/dead-letters/discard"))
            .header(header.0, header.1)
            .header("content-type", kind);
        assert_eq!(request.body(body.clone()).send().await.unwrap().status(), status, "{header:?} {kind} {body}");
    }
}

#[tokio::test]
async fn beyond_loopback_it_needs_a_token_and_then_shows_nothing_without_it() {
    let world = World::new().await;
    for line in ["ui --listen 0.0.0.0:0", "ui --allow-host ops.example", "ui --listen 0.0.0.0:0 --token="] {
        assert_mentions(world.ends_with(2, line).await, &["needs a token"]);
    }
    let page = world.start(&mut world.command("ui --listen 127.0.0.1:0 --allow-host ops.example --token s3cret"));
    let (url, client) = (page.until_url().await, Client::builder().no_proxy().build().unwrap());
    for (token, status) in [("s3cret", 200), ("s3cre", 401), ("", 401)] {
        let request = client.get(format!("{url}/api/dead-letters")).header("host", "ops.example").bearer_auth(token);
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    assert!(!page.terminate().await.contains("s3cret"));
}

#[tokio::test]
async fn a_confirmation_changes_only_the_rows_that_were_counted_and_a_second_gets_the_same_answer() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings()).await;
    let page = world.start(&mut world.command("ui --listen 127.0.0.1:0"));
    let (url, client) = (page.until_url().await, Client::builder().no_proxy().build().unwrap());
    let post = async |path: &str, body: Value| {
        client.post(format!("{url}/api/{path}")).json(&body).send().await.unwrap().json::<Value>().await.unwrap()
    };
    world.enqueue(["a/1 permanent"]).await;
    world.until_count("oncebox_dead_letter", 1).await;
    let counted = post("dead-letters/discard", json!({ "key": "a" })).await;
    world.enqueue(["a/2 permanent"]).await;
    world.until_count("oncebox_dead_letter", 2).await;
    for _ in 0..2 {
        assert_eq!(post("apply", json!({ "plan": counted["plan"] })).await["changed"], 1);
    }
    assert_eq!(world.column("dead-letters list", "message_id").await, ["a/2"]);

    world.rows("UPDATE oncebox_dead_letter SET cause = 'too-old'").await;
    let group = json!({ "pattern": world.column("dead-letters groups", "pattern").await[0] });
    assert_eq!(post("dead-letters/discard", group.clone()).await["matched"], 1);
    assert_eq!(post("dead-letters/redrive", group).await["matched"], 0);
}

#[tokio::test]
async fn the_audit_log_believes_a_header_only_if_it_is_told_to_and_then_nothing_else() {
    let world = World::new().await;
    let _consumer = world.consume(world.settings()).await;
    world.until_count("oncebox_instance", 1).await;
    let client = Client::builder().no_proxy().build().unwrap();
    let (plain, proxied) = ("ui --listen 127.0.0.1:0", "ui --listen 127.0.0.1:0 --user-header X-Forwarded-User");
    for (line, users, action, status) in [
        (plain, &["eve"][..], "pause", 200),
        (proxied, &[], "resume", 403),
        (proxied, &["eve", "ada"], "resume", 403),
        (proxied, &["ada@example.com"], "resume", 200),
    ] {
        let page = world.start(&mut world.command(line));
        let request = client.post(format!("{}/api/{action}", page.until_url().await));
        let request = users.iter().fold(request, |request, &user| request.header("x-forwarded-user", user));
        let answer = request.json(&json!({ "consumer": world.name, "name": "bob" })).send().await.unwrap();
        assert_eq!(answer.status(), status, "{line} {users:?}");
    }
    assert_eq!(world.column("audit", "actor").await, ["ada@example.com", "bob (typed on the page)"]);
}

#[tokio::test]
async fn a_token_in_a_file_is_replaced_without_a_restart_and_an_empty_file_lets_nobody_in() {
    let (world, file) = (World::new().await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "first\n").unwrap();
    let page = world.start(world.command("ui --listen 127.0.0.1:0 --token-file").arg(file.path()));
    let (url, client) = (page.until_url().await, Client::builder().no_proxy().build().unwrap());
    for (in_file, sent, is_let_in) in
        [("first\n", "first", true), ("second", "first", false), ("second", "second", true), ("", "", false)]
    {
        std::fs::write(&file, in_file).unwrap();
        let answer = client.get(format!("{url}/api/dead-letters")).bearer_auth(sent).send().await.unwrap();
        assert_eq!(answer.status().is_success(), is_let_in, "{in_file:?} {sent:?}");
    }
}
