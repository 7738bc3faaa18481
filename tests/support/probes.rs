//! A process's `/metrics`, `/livez` and `/readyz`.

use std::net::{SocketAddr, TcpListener};

use super::until;

pub async fn get(url: String) -> (u16, String) {
    let answer = reqwest::Client::builder().no_proxy().build().unwrap().get(url).send().await.unwrap();
    (answer.status().as_u16(), answer.text().await.unwrap())
}

/// For a relay or a consumer in the test's own process, whose log does not show the port.
pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// Waits until `/readyz` answers with this status, and returns its text.
pub async fn until_readiness(address: SocketAddr, status: u16) -> String {
    until(async || tokio::net::TcpStream::connect(address).await.is_ok(), |&listens| listens).await;
    until(async || get(format!("http://{address}/readyz")).await, |(found, _)| *found == status).await.1
}
