//! The network between one host and the database. The CLI's chaos test uses it too.
#![allow(dead_code)]

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use backstay::reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Link {
    #[default]
    Up,
    /// Requests arrive and their answers are held, so a cut then loses the answer to a commit.
    HoldsAnswers,
    /// Nothing passes, and nothing says so.
    Stalled,
    /// Every connection is closed, and so is each new one.
    Cut,
}

pub struct Proxy {
    /// The database's URL, through this proxy.
    pub url: String,
    state: Arc<State>,
    listener: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    link: watch::Sender<Link>,
    round_trips: AtomicUsize,
    /// The number of the round trip whose answer is lost. They count from 1.
    to_lose: AtomicUsize,
    stalls_in_a_long_answer: AtomicBool,
}

/// The address in a database's URL.
pub fn address_in(url: &str) -> SocketAddr {
    Url::parse(url).unwrap().socket_addrs(|| None).unwrap()[0]
}

/// `url` with the port of `listener`.
pub fn url_at(url: &str, listener: &TcpListener) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    url.into()
}

impl Proxy {
    pub async fn to(url: &str) -> Self {
        let server = address_in(url);
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url_at(url, &socket);
        let state = Arc::<State>::default();
        let shared = Arc::clone(&state);
        let listener = tokio::spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                tokio::spawn(Arc::clone(&shared).relay(client, server));
            }
        });
        Self { url, state, listener }
    }

    pub fn set(&self, link: Link) {
        self.state.link.send_replace(link);
    }

    /// How often the server has answered after a request, on any connection.
    pub fn round_trips(&self) -> usize {
        self.state.round_trips.load(SeqCst)
    }

    /// Has the link stall when the server is in the middle of a long answer, and resolves then.
    pub async fn stall_in_a_long_answer(&self) {
        self.state.stalls_in_a_long_answer.store(true, SeqCst);
        drop(self.state.link.subscribe().wait_for(|link| *link == Link::Stalled).await);
    }

    /// Lets this many more answers pass, and closes the connection in place of the next.
    pub fn lose_the_answer_after(&self, round_trips: usize) {
        self.state.to_lose.store(self.round_trips() + round_trips + 1, SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

impl State {
    async fn relay(self: Arc<Self>, mut client: TcpStream, server: SocketAddr) {
        let Ok(mut server) = TcpStream::connect(server).await else { return };
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        let awaits_answer = AtomicBool::new(false);
        let on_request = || {
            awaits_answer.store(true, SeqCst);
            true
        };
        let on_answer = || {
            !awaits_answer.swap(false, SeqCst) || self.round_trips.fetch_add(1, SeqCst) + 1 != self.to_lose.load(SeqCst)
        };
        let mut link = self.link.subscribe();
        tokio::select! {
            biased;
            () = async { drop(link.wait_for(|link| *link == Link::Cut).await) } => {}
            () = self.pass(from_client, to_server, &[Link::Up, Link::HoldsAnswers], on_request) => {}
            () = self.pass(from_server, to_client, &[Link::Up], on_answer) => {}
        }
    }

    /// Copies bytes, and the end of the stream, while the link is in one of the `open` states. Ends if `goes_on` is false.
    async fn pass(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, open: &[Link], goes_on: impl Fn() -> bool) {
        let mut link = self.link.subscribe();
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            if length > buffer.len() / 2 && self.stalls_in_a_long_answer.load(SeqCst) {
                self.link.send_replace(Link::Stalled);
            }
            drop(link.wait_for(|link| open.contains(link)).await);
            if length == 0 || !goes_on() || to.write_all(&buffer[..length]).await.is_err() {
                return;
            }
        }
    }
}
