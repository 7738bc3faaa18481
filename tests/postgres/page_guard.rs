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
async fn a_confirmation_changes_only_the_rows_that_were_counted() {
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
    assert_eq!(post("apply", json!({ "plan": counted["plan"] })).await["changed"], 1);
    assert_eq!(world.column("dead-letters list", "message_id").await, ["a/2"]);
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
