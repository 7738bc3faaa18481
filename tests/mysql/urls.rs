//! The URLs and variables of plain diesel work, and are encrypted wherever MySQL's client library encrypts.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use crate::support::operator::run;
use crate::support::world::World;
use crate::support::{socket, variable};

/// Leads to the server, and hides from its greeting that it has TLS. Returns its port.
async fn without_tls(server: &Url) -> (u16, JoinSet<std::io::Result<()>>) {
    const CLIENT_SSL: u16 = 0x0800;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, server) = (listener.local_addr().unwrap().port(), ("127.0.0.1", server.port().unwrap()));
    let serve = async move {
        loop {
            let (mut client, mut server) = (listener.accept().await?.0, TcpStream::connect(server).await?);
            let mut greeting = vec![0; server.read_u32_le().await? as usize];
            server.read_exact(&mut greeting).await?;
            // The version's text, a connection id, eight bytes of salt and a filler come before the flags.
            let flags = greeting.iter().position(|&byte| byte == 0).unwrap() + 14;
            greeting[flags + 1] &= !CLIENT_SSL.to_le_bytes()[1];
            client.write_all(&[&(greeting.len() as u32).to_le_bytes()[..], &greeting].concat()).await?;
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    };
    (port, JoinSet::from_iter([serve]))
}

#[tokio::test]
async fn diesels_parameters_connect_and_any_other_is_refused_by_its_name() {
    let (world, folder) = (World::new().await, tempfile::tempdir().unwrap());
    let (name, server, path) = (&world.name, &world.database.url, folder.path().join("mysql.sock"));
    world
        .rows(&format!("CREATE USER {name} IDENTIFIED BY 's3cret' REQUIRE SSL; GRANT ALL ON {name}.* TO {name}"))
        .await;
    let (_socket, (plain_port, _plain)) = (socket::forward(&path, server), without_tls(server).await);
    let (port, certs, path) = (server.port().unwrap(), variable("TEST_CERTIFICATES"), path.display());
    let (only_tls, root) = (format!("{name}:s3cret@localhost:{port}"), format!("root@localhost:{port}"));
    let (no_tls, by_certificate) = (format!("root@127.0.0.1:{plain_port}"), format!("oncebox@localhost:{port}"));
    let (no_password, no_port) = (format!("{name}@127.0.0.1"), "root@localhost:1".to_owned());
    // A URL without a user logs in as the process's own, and the server has only root.
    let own_user_refused = (!nix::unistd::geteuid().is_root()).then_some("check the user and the password");
    for (authority, query, variables, refusal) in [
        (&only_tls, "", "", None),
        (&only_tls, "ssl_mode=PREFERRED&local_infile=false&charset=utf8mb4", "", None),
        (&only_tls, "ssl_mode=disabled", "", Some("check the user and the password")),
        (&no_tls, "", "", None),
        (&no_tls, "ssl_mode=preferred", "", None),
        (&no_tls, "ssl_mode=required", "", Some("check the TLS parameters")),
        (&no_tls, &format!("ssl_ca={certs}/ca.pem&require_ssl=false"), "", Some("check the TLS parameters")),
        (&no_tls, "require_ssl=true&ssl_mode=preferred", "", Some("check the TLS parameters")),
        (&no_tls, &format!("ssl_pkcs12={certs}/client.p12"), "", Some("check the TLS parameters")),
        (&root, "require_ssl=true&ssl_mode=preferred", "", Some("certificate verify failed")),
        (&root, "verify_ca=true&ssl_mode=required", "", Some("certificate verify failed")),
        (
            &format!("root@127.0.0.1:{port}"),
            &format!("verify_identity=true&ssl_ca={certs}/ca.pem"),
            "",
            Some("mismatch"),
        ),
        (&only_tls, "ssl_mode=required", &format!("MYSQL_UNIX_PORT={path}"), None),
        (&root, &format!("ssl_ca={certs}/other-ca.pem"), "", Some("certificate verify failed")),
        (&by_certificate, &format!("ssl_cert={certs}/client.pem&ssl_key={certs}/client.key"), "", None),
        (&by_certificate, &format!("ssl_cert={certs}/client.pem&ssl_key={certs}/server.key"), "", Some("`ssl_key`")),
        (&no_port, &format!("unix_socket={path}"), "", None),
        (&String::new(), &format!("unix_socket={path}"), "", own_user_refused),
        (&no_port, "", &format!("MYSQL_UNIX_PORT={path}"), None),
        (&no_password, "", &format!("MYSQL_PWD=s3cret MYSQL_TCP_PORT={port}"), None),
        (&root, "local_infile=true", "", Some("`local_infile` in DATABASE_URL: it cannot be honoured")),
        (&root, "useSSL=true", "", Some("useSSL")),
    ] {
        let (url, mut command) = (format!("mysql://{authority}/{name}?{query}"), world.command("audit"));
        let ran =
            run(command.env("DATABASE_URL", &url).envs(variables.split(' ').filter_map(|it| it.split_once('=')))).await;
        let is_right = (ran.code == 0) == refusal.is_none() && ran.stderr.contains(refusal.unwrap_or_default());
        assert!(is_right && !ran.stderr.contains("s3cret"), "{url} with {variables}: {}", ran.stderr);
    }
}
