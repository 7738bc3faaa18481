//! A loopback proxy in front of a real server, so that one test can lose it while others do not.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use url::Url;

/// Is in the request that commits one message and begins the next.
pub const IN_A_CHAIN: &[u8] = b"COMMIT AND CHAIN";
const LOOPBACK: &str = "127.0.0.1";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Line {
    Open,
    /// Connections are closed, and so is each new one.
    Cut,
    /// Connections stay open, and no byte passes.
    Stalled,
    /// Each HTTP request gets this status.
    Answers(u16),
    /// Each piece of data takes this long, either way.
    Slow(Duration),
    /// Each request arrives this much later, and holds up none behind it.
    #[allow(dead_code, reason = "the benchmark uses it")]
    Distant(Duration),
    /// A request with these bytes reaches the server, and its connection is closed in place of the answer.
    LosesAnswerTo(&'static [u8]),
    /// A request with these bytes is answered, and its connection is closed in place of the next request.
    CutsAfter(&'static [u8]),
}

pub struct Proxy {
    /// What a client is given in place of the server's URL or bootstrap list.
    pub address: String,
    shared: Arc<Shared>,
    _listeners: JoinSet<()>,
}

struct Shared {
    line: watch::Sender<Line>,
    turned_away: AtomicUsize,
    answers_lost: AtomicUsize,
    requests_lost: AtomicUsize,
    most_connections: AtomicUsize,
    /// For Kafka: each broker's advertised address, and our port for it.
    redirects: Vec<((String, u16), u16)>,
    /// The server that has taken the place of the first one.
    successor: OnceLock<(String, u16)>,
}

impl Proxy {
    pub async fn to_url(url: &Url, default_port: u16) -> Self {
        let (listener, port) = listen().await;
        let server = (url.host_str().unwrap().to_owned(), url.port().unwrap_or(default_port));
        let mut url = url.clone();
        url.set_host(Some(LOOPBACK)).unwrap();
        url.set_port(Some(port)).unwrap();
        Self::start(url.into(), vec![(listener, server)], Vec::new())
    }

    pub async fn to_kafka(brokers: Vec<(String, u16)>) -> Self {
        let (mut routes, mut redirects) = (Vec::new(), Vec::new());
        for broker in brokers {
            let (listener, port) = listen().await;
            routes.push((listener, broker.clone()));
            redirects.push((broker, port));
        }
        let bootstrap: Vec<_> = redirects.iter().map(|(_, port)| format!("{LOOPBACK}:{port}")).collect();
        Self::start(bootstrap.join(","), routes, redirects)
    }

    fn start(address: String, routes: Vec<(TcpListener, (String, u16))>, redirects: Vec<((String, u16), u16)>) -> Self {
        let shared = Arc::new(Shared {
            line: watch::Sender::new(Line::Open),
            turned_away: 0.into(),
            answers_lost: 0.into(),
            requests_lost: 0.into(),
            most_connections: 0.into(),
            redirects,
            successor: OnceLock::new(),
        });
        let listeners = routes.into_iter().map(|(listener, server)| accept(listener, server, shared.clone())).collect();
        Self { address, shared, _listeners: listeners }
    }

    pub fn set(&self, line: Line) {
        self.shared.line.send_replace(line);
    }

    /// Leads new connections to another server, as a virtual address does after a failover.
    pub fn switch_to(&self, url: &Url) {
        let server = (url.host_str().unwrap().to_owned(), url.port().unwrap());
        self.shared.successor.set(server).expect("a proxy is switched only once");
    }

    /// How many connections were refused so far: a measure of how long clients have kept trying.
    pub fn turned_away(&self) -> usize {
        self.shared.turned_away.load(Ordering::Relaxed)
    }

    /// The most that were open to one server at the same time.
    pub fn most_connections(&self) -> usize {
        self.shared.most_connections.load(Ordering::Relaxed)
    }

    pub fn answers_lost(&self) -> usize {
        self.shared.answers_lost.load(Ordering::Relaxed)
    }

    pub fn requests_lost(&self) -> usize {
        self.shared.requests_lost.load(Ordering::Relaxed)
    }
}

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind((LOOPBACK, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

async fn accept(listener: TcpListener, server: (String, u16), shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(serve(client, server.clone(), shared.clone()));
        while connections.try_join_next().is_some() {}
        shared.most_connections.fetch_max(connections.len(), Ordering::Relaxed);
    }
}

async fn serve(mut client: TcpStream, server: (String, u16), shared: Arc<Shared>) -> io::Result<()> {
    let (mut line, is_closed) = (shared.line.subscribe(), |line: &Line| matches!(line, Line::Cut | Line::Answers(_)));
    let now = *line.borrow();
    if is_closed(&now) {
        shared.turned_away.fetch_add(1, Ordering::Relaxed);
        if let Line::Answers(status) = now
            && client.read(&mut [0; 16384]).await? > 0
        {
            let answer = format!("HTTP/1.1 {status} Fault\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            client.write_all(answer.as_bytes()).await?;
        }
        return Ok(());
    }
    let server = TcpStream::connect(shared.successor.get().unwrap_or(&server).clone()).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    let is_doomed = AtomicBool::new(false);
    tokio::select! {
        ended = carry_requests(from_client, to_server, &shared, &is_doomed) => ended,
        ended = carry_answers(from_server, to_client, &shared, &is_doomed) => ended,
        _ = line.wait_for(is_closed) => Ok(()),
    }
}

async fn carry_requests(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    shared: &Shared,
    is_doomed: &AtomicBool,
) -> io::Result<()> {
    let (on_the_way, mut arriving) = mpsc::channel(256);
    let send = async move {
        let (mut bytes, mut is_last) = (Vec::with_capacity(65536), false);
        while from.read_buf(&mut bytes).await? > 0 {
            if is_last {
                shared.requests_lost.fetch_add(1, Ordering::Relaxed);
                break;
            }
            let (line, has) = (shared.passage().await, |request| memchr::memmem::find(&bytes, request).is_some());
            is_last = matches!(line, Line::CutsAfter(request) if has(request));
            if matches!(line, Line::LosesAnswerTo(request) if has(request)) {
                is_doomed.store(true, Ordering::Relaxed);
            }
            let due = if let Line::Distant(delay) = line { Some(Instant::now() + delay) } else { None };
            on_the_way.send((due, bytes.clone())).await.ok();
            bytes.clear();
        }
        // A stalled line does not pass on the end of a connection either.
        shared.passage().await;
        io::Result::Ok(())
    };
    let deliver = async {
        while let Some((due, bytes)) = arriving.recv().await {
            OptionFuture::from(due.map(sleep_until)).await;
            to.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::try_join!(send, deliver).map(drop)
}

async fn carry_answers(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    shared: &Shared,
    is_doomed: &AtomicBool,
) -> io::Result<()> {
    let mut bytes = Vec::with_capacity(65536);
    loop {
        bytes.clear();
        if !shared.redirects.is_empty() {
            bytes = redirected_response(&mut from, &shared.redirects).await?;
        } else if from.read_buf(&mut bytes).await? == 0 {
            shared.passage().await;
            return Ok(());
        }
        if is_doomed.load(Ordering::Relaxed) {
            shared.answers_lost.fetch_add(1, Ordering::Relaxed);
            return Ok(());
        }
        shared.passage().await;
        to.write_all(&bytes).await?;
    }
}

impl Shared {
    /// Waits until the line lets data pass.
    async fn passage(&self) -> Line {
        let passes = |line: &Line| !matches!(line, Line::Cut | Line::Stalled | Line::Answers(_));
        let line = *self.line.subscribe().wait_for(passes).await.unwrap();
        if let Line::Slow(delay) = line {
            tokio::time::sleep(delay).await;
        }
        line
    }
}

/// Kafka names its brokers in some responses, each as a length, a host and a 32-bit port.
/// A client would go to them directly.
async fn redirected_response(from: &mut OwnedReadHalf, redirects: &[((String, u16), u16)]) -> io::Result<Vec<u8>> {
    let mut body = vec![0; from.read_u32().await? as usize];
    from.read_exact(&mut body).await?;
    let encode = |host: &str, port: u16| [host.as_bytes(), &u32::from(port).to_be_bytes()].concat();
    for ((host, port), our_port) in redirects {
        let theirs = encode(host, *port);
        while let Some(at) = memchr::memmem::find(&body, &theirs) {
            body[at - 1] = body[at - 1] - host.len() as u8 + LOOPBACK.len() as u8;
            body.splice(at..at + theirs.len(), encode(LOOPBACK, *our_port));
        }
    }
    Ok([&(body.len() as u32).to_be_bytes()[..], &body].concat())
}
