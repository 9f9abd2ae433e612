//! The network between one host and the database.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Requests arrive and their answers are held, so a cut then loses the answer to a commit.
    HoldsAnswers,
    /// Nothing passes, and nothing says so.
    Stalled,
    /// Every connection is closed, and so is each new one.
    Cut,
}

pub struct Proxy {
    pub address: SocketAddr,
    link: watch::Sender<Link>,
    listener: JoinHandle<()>,
}

impl Proxy {
    pub async fn to(server: SocketAddr) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let (link, state) = watch::channel(Link::Up);
        let listener = tokio::spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                tokio::spawn(relay(client, server, state.clone()));
            }
        });
        Self { address, link, listener }
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn relay(mut client: TcpStream, server: SocketAddr, mut state: watch::Receiver<Link>) {
    let Ok(mut server) = TcpStream::connect(server).await else { return };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    let requests = pass(from_client, to_server, state.clone(), &[Link::Up, Link::HoldsAnswers]);
    let answers = pass(from_server, to_client, state.clone(), &[Link::Up]);
    tokio::select! {
        biased;
        _ = state.wait_for(|link| *link == Link::Cut) => {}
        () = requests => {}
        () = answers => {}
    }
}

/// Copies bytes, and the end of the stream, while the link is in one of the `open` states.
async fn pass(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, mut state: watch::Receiver<Link>, open: &[Link]) {
    let mut buffer = vec![0; 16 * 1024];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        let is_open = state.wait_for(|link| open.contains(link)).await.is_ok();
        if length == 0 || !is_open || to.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}
