//! Accepts connections, and hands each to a task of its own. The protocol on them is the caller's.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::{either::Either, sync::CancellationToken};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A connection that is past its handshake, if the server has TLS.
pub type Stream = Either<TcpStream, TlsStream<TcpStream>>;

/// A server that has yet to accept its first connection.
#[must_use]
pub struct Server {
    listener: TcpListener,
    tls: Option<Tls>,
    limit: Limit,
}

/// How many connections may be open, and what happens to one more.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// Any number.
    None,
    /// It waits until another has ended.
    Wait(usize),
    /// It closes the oldest, so that idle connections keep nobody out.
    CloseOldest(usize),
}

/// The connections of a server. Dropping this closes them.
#[derive(Default)]
#[must_use]
pub struct Connections {
    tasks: JoinSet<()>,
    by_age: VecDeque<AbortHandle>,
}

#[derive(Clone)]
struct Tls {
    config: Arc<dyn Fn() -> Arc<ServerConfig> + Send + Sync>,
    deadline: Duration,
}

impl Server {
    /// A server without TLS and without a limit.
    pub fn new(listener: TcpListener) -> Self {
        Self { listener, tls: None, limit: Limit::None }
    }

    /// Demands a handshake within `deadline`. `config` is asked for each, so it may follow a rotation.
    pub fn tls(
        self,
        deadline: Duration,
        config: impl Fn() -> Arc<ServerConfig> + Send + Sync + 'static,
    ) -> Self {
        Self { tls: Some(Tls { config: Arc::new(config), deadline }), ..self }
    }

    /// Limits the open connections, of which those still in their handshake count too.
    pub fn limit(self, limit: Limit) -> Self {
        Self { limit, ..self }
    }

    /// Runs `serve` on each connection until `stop` completes. It then stops listening, drops the
    /// unfinished handshakes, and returns the connections that are still being served.
    ///
    /// # Cancellation
    /// Dropping the future closes every connection.
    pub async fn run_until<F: Future<Output = ()> + Send + 'static>(
        self,
        stop: impl Future<Output = ()>,
        serve: impl FnOnce(Stream) -> F + Clone + Send + 'static,
    ) -> Connections {
        let (mut connections, stopped) = (Connections::default(), CancellationToken::new());
        let accept = async {
            loop {
                let tcp = self.next(&mut connections).await;
                let (tls, serve, stopped) = (self.tls.clone(), serve.clone(), stopped.clone());
                connections.spawn(self.limit, async move {
                    if let Some(Some(stream)) = stopped.run_until_cancelled(open(tcp, tls)).await {
                        serve(stream).await;
                    }
                });
            }
        };
        tokio::select! {
            () = stop => {}
            () = accept => {}
        }
        stopped.cancel();
        connections
    }

    async fn next(&self, connections: &mut Connections) -> TcpStream {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let is_full =
                matches!(self.limit, Limit::Wait(max) if connections.tasks.len() >= max.max(1));
            tokio::select! {
                Some(_) = connections.tasks.join_next() => {}
                accepted = self.listener.accept(), if !is_full => match accepted {
                    Ok((tcp, _)) => return tcp,
                    // Such as being out of file descriptors, which passes.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(pause).await;
                        pause = LONGEST_PAUSE.min(pause * 2);
                    }
                },
            }
        }
    }
}

impl Connections {
    /// Waits until all have ended.
    pub async fn ended(mut self) {
        while self.tasks.join_next().await.is_some() {}
    }

    fn spawn(&mut self, limit: Limit, connection: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(connection);
        if let Limit::CloseOldest(max) = limit {
            self.by_age.retain(|task| !task.is_finished());
            if self.by_age.len() >= max
                && let Some(oldest) = self.by_age.pop_front()
            {
                oldest.abort();
            }
            self.by_age.push_back(task);
        }
    }
}

async fn open(tcp: TcpStream, tls: Option<Tls>) -> Option<Stream> {
    // Answers are small, and each is waited for.
    let _ = tcp.set_nodelay(true);
    let Some(tls) = tls else { return Some(Either::Left(tcp)) };
    let handshake = TlsAcceptor::from((tls.config)()).accept(tcp);
    let stream = timeout(tls.deadline, handshake).await.ok()?;
    stream
        .inspect_err(|error| tracing::debug!(%error, "TLS handshake failed"))
        .ok()
        .map(Either::Right)
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
    use tokio::{
        io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
        task::JoinHandle,
    };
    use tokio_rustls::TlsConnector;

    use super::*;
    use crate::tls;

    type Running = (SocketAddr, CancellationToken, JoinHandle<Connections>);

    async fn echo_server(set_up: impl FnOnce(Server) -> Server) -> Running {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, stop) = (listener.local_addr().unwrap(), CancellationToken::new());
        let echo = |stream| async {
            let (mut from, mut to) = tokio::io::split(stream);
            let _ = tokio::io::copy(&mut from, &mut to).await;
        };
        let server = set_up(Server::new(listener)).run_until(stop.clone().cancelled_owned(), echo);
        (address, stop, tokio::spawn(server))
    }

    async fn tls_echo_server(deadline: Duration) -> (Running, TlsConnector) {
        let made = tls::self_signed(&["echo"]).unwrap();
        let certificate = CertificateDer::from_pem_slice(made.certificate.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(made.key.as_bytes()).unwrap();
        let config = tls::server(vec![certificate.clone()], key).unwrap();
        let running = echo_server(|server| server.tls(deadline, move || config.clone())).await;
        (running, tls::client(certificate).unwrap().into())
    }

    async fn connect(address: SocketAddr) -> TcpStream {
        TcpStream::connect(address).await.unwrap()
    }

    async fn echoes(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> bool {
        stream.write_u8(7).await.is_ok() && stream.read_u8().await.is_ok_and(|byte| byte == 7)
    }

    #[tokio::test]
    async fn one_connection_too_many_closes_the_oldest() {
        let (address, ..) = echo_server(|server| server.limit(Limit::CloseOldest(2))).await;
        let mut streams = [connect(address).await, connect(address).await, connect(address).await];
        assert!(echoes(&mut streams[2]).await && echoes(&mut streams[1]).await);
        assert!(!echoes(&mut streams[0]).await);
    }

    #[tokio::test]
    async fn one_connection_too_many_waits_for_its_turn() {
        let (address, ..) = echo_server(|server| server.limit(Limit::Wait(1))).await;
        let (mut first, mut second) = (connect(address).await, connect(address).await);
        second.write_u8(1).await.unwrap();
        for _ in 0..10 {
            assert!(echoes(&mut first).await);
        }
        assert!(second.try_read(&mut [0]).is_err(), "it was served out of turn");
        drop(first);
        assert_eq!(second.read_u8().await.unwrap(), 1);
    }

    #[tokio::test]
    async fn a_caller_that_never_begins_its_handshake_is_dropped() {
        let ((address, ..), _) = tls_echo_server(Duration::from_millis(1)).await;
        assert_eq!(connect(address).await.read(&mut [0]).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn a_stop_ends_handshakes_and_leaves_open_connections_to_finish() {
        let ((address, stop, server), tls) = tls_echo_server(Duration::from_hours(1)).await;
        let mut silent = connect(address).await;
        let handshake = tls.connect("echo".try_into().unwrap(), connect(address).await);
        let mut open = handshake.await.unwrap();
        assert!(echoes(&mut open).await);
        stop.cancel();
        let connections = server.await.unwrap();
        assert_eq!(silent.read(&mut [0]).await.unwrap(), 0);
        assert!(echoes(&mut open).await);
        drop(open);
        connections.ended().await;
    }
}
