//! A TCP relay to the API server, for breaking one client's network.

use std::path::Path;

use reconcile_testkit::User;
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, sink},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Network {
    Healthy,
    /// Connections stay open, and nothing passes. They never recover.
    Silent,
    /// Requests arrive, and the connection is cut when the reply begins.
    LosingReplies,
}

pub struct Relay {
    network: watch::Sender<Network>,
    kubeconfig: NamedTempFile,
    _task: JoinSet<()>,
}

impl Relay {
    pub async fn new(user: &User) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(user.kubeconfig()).unwrap()).unwrap();
        let relayed = format!("https://{}", listener.local_addr().unwrap());
        let server =
            std::mem::replace(&mut config["clusters"][0]["cluster"]["server"], relayed.into());
        let server = server.as_str().unwrap().trim_start_matches("https://").to_owned();
        let kubeconfig = NamedTempFile::new().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();

        let (network, state) = watch::channel(Network::Healthy);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(
                    client,
                    TcpStream::connect(&server).await.unwrap(),
                    state.clone(),
                ));
            }
        });
        Self { network, kubeconfig, _task: task }
    }

    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    pub fn set(&self, network: Network) {
        self.network.send_replace(network);
    }
}

async fn forward(
    mut client: TcpStream,
    mut server: TcpStream,
    mut network: watch::Receiver<Network>,
) {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let current = network.clone();
    let replies = async {
        let mut buffer = vec![0; 16_384];
        while let Ok(length @ 1..) = from_server.read(&mut buffer).await {
            let is_lost = *current.borrow() == Network::LosingReplies;
            if is_lost || to_client.write_all(&buffer[..length]).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        _ = network.wait_for(|network| *network == Network::Silent) => {}
        _ = copy(&mut from_client, &mut to_server) => return,
        () = replies => return,
    }
    let _ = copy(&mut from_client, &mut sink()).await;
}
