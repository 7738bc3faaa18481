//! A Unix socket that leads to a real server's port.

use std::path::Path;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpStream, UnixListener};
use tokio::task::JoinSet;
use url::Url;

/// It serves until the set is dropped.
pub fn forward(path: &Path, to: &Url) -> JoinSet<()> {
    let (listener, server) =
        (UnixListener::bind(path).unwrap(), (to.host_str().unwrap().to_owned(), to.port().unwrap()));
    JoinSet::from_iter([async move {
        let mut sessions = JoinSet::new();
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server = TcpStream::connect(server.clone()).await.unwrap();
            sessions.spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    }])
}
