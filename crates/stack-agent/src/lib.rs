//! Runs Pulumi in a workspace for the stack controller, and the [`Client`] that drives it.
//!
//! The agent owns its runs. A caller [starts](Client::start) one under an id of its choice, and may
//! go away; starting that id again only reports the run. Each [request](protocol::RunRequest) says
//! how the workspace should be [set up](protocol::Setup), and the agent redoes only what changed.
//! So new config, credentials or source need no new pod.
//!
//! # In a pod
//!
//! All containers share an `emptyDir` at `/share`.
//!
//! | Container | Image | Command |
//! |---|---|---|
//! | init `bootstrap` | agent | `stack-agent bootstrap --target-dir /share` copies the program to `/share/agent` |
//! | init `fetch` | agent | `stack-agent init --target-dir /share/source` fills that folder and links `/share/workspace` to the project |
//! | `pulumi` | the user's | `/share/agent serve --workspace /share/workspace --env-file /share/.env --tls-dir DIR --auth-mode kube --kube-audience NAME.NS --kube-workspace-namespace NS --kube-workspace-name NAME` |
//!
//! `init` reads `GIT_{URL,REVISION,DIR,SHALLOW,MAX_SIZE_BYTES,SSH_PRIVATE_KEY,KNOWN_HOSTS,USERNAME,PASSWORD,TOKEN}`,
//! `GIT_GITHUB_APP_{ID,INSTALLATION_ID,PRIVATE_KEY}`, `FLUX_{URL,DIGEST,DIR,MAX_UNTAR_SIZE_BYTES}`,
//! `LOCAL_DIR`, `PROJECT_{NAME,RUNTIME}` or `PROGRAM_FILE` (a `Pulumi.yaml` to copy). With none of
//! them it does nothing, and the source may come with a request. When it fails, its termination
//! message is a [`Failure`](protocol::Failure) in JSON.
//!
//! Git sources need the programs `sh`, `git` and, for SSH, `ssh` and `ssh-keygen` wherever they are fetched or
//! [resolved](source::git::resolve). `ssh` also needs its user in `/etc/passwd`.
//! The agent does not fetch again what `init` fetched.
//!
//! `serve` listens on [`PORT`], reaps orphans, and needs no other init process. On `SIGTERM` it
//! interrupts the CLI and waits for it.
//!
//! **TLS.** The controller [generates](Identity::generate) an identity for each workspace and
//! mounts it from a Secret, as `tls.crt` and `tls.key` in `--tls-dir`. The client trusts only that
//! certificate, at whatever address.
//!
//! **Callers** present a service account token for `--kube-audience`, and need the verb `use` on
//! `workspaces/rpc` in `auto.pulumi.com`. The pod's account needs `system:auth-delegator`.
//!
//! # On this machine
//!
//! [`LocalAgent`] starts the same server as a child process, on loopback, and finds it again after
//! the caller restarts.

mod client;
mod command;
mod local;
pub mod protocol;
mod server;
pub mod source;
mod tls;
mod workspace;

pub use client::{Client, ClientError};
pub use command::main;
pub use local::{LocalAgent, LocalError};
pub use server_kit::local::LOG_FILE;
use server_kit::local::write_private;
pub use tls::{Identity, TlsError};

/// The port that `serve` listens on, unless `--listen` says otherwise.
pub const PORT: u16 = 50051;

/// `error` and its causes, on one line.
fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// `bytes` random bytes, in hex.
fn random_hex(bytes: usize) -> std::io::Result<String> {
    let mut random = vec![0; bytes];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| std::io::Error::other("no randomness"))?;
    Ok(hex::encode(random))
}

/// This machine's name, as the CLI writes it into locks.
fn host() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
    name.unwrap_or_default().trim_end().to_owned()
}
