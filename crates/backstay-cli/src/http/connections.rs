//! Accepts connections. `axum::serve` would wait for ever on one that sends its headers slowly, or sends nothing.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use backstay::CancellationToken;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// Half of the usual limit on open files, so that callers cannot take those that the store and the runs need.
const MOST_CONNECTIONS: u32 = 512;
const TIME_FOR_HEADERS: Duration = Duration::from_secs(10);
const LARGEST_HEADERS: usize = 64 << 10;
const TIME_TO_FINISH: Duration = Duration::from_secs(3);

/// The address of this machine that a request came to.
#[derive(Clone, Copy)]
pub struct OwnAddress(pub IpAddr);

pub async fn serve(mut listener: TcpListener, router: Router, shutdown: CancellationToken) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS as usize));
    let accept = async {
        while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
            // axum's `accept` rests and tries again after an error, such as having no file left.
            let (socket, _) = Listener::accept(&mut listener).await;
            let connection = converse(socket, router.clone(), shutdown.clone());
            tokio::spawn(async move {
                connection.await;
                drop(slot);
            });
        }
    };
    shutdown.run_until_cancelled(accept).await;
    drop(listener);
    drop(slots.acquire_many(MOST_CONNECTIONS).await);
}

/// A connection's errors are its caller's, such as hanging up, so none is reported.
async fn converse(socket: TcpStream, router: Router, shutdown: CancellationToken) {
    let Ok(own) = socket.set_nodelay(true).and_then(|()| socket.local_addr()) else { return };
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(OwnAddress(own.ip().to_canonical()));
        router.call(request)
    });
    let mut connection = std::pin::pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(TIME_FOR_HEADERS)
            .max_buf_size(LARGEST_HEADERS)
            .serve_connection(TokioIo::new(socket), service)
    );
    if shutdown.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = tokio::time::timeout(TIME_TO_FINISH, connection).await;
    }
}
