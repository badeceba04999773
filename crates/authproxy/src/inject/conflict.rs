//! Why a set of proxies cannot be put in one pod.

use std::fmt;

/// Two claims on one thing. `proxy` is the AuthProxyWorkload whose claim came second.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Conflict {
    #[error("PortConflict: AuthProxyWorkload {proxy} needs port {port}, which {other} also uses")]
    Port { port: i32, proxy: String, other: Party },
    #[error(
        "EnvVarConflict: AuthProxyWorkload {proxy} sets {name}, which {other} sets to another value"
    )]
    Variable { name: String, proxy: String, other: Party },
    #[error(
        "SocketConflict: AuthProxyWorkload {proxy} needs the socket {path:?}, which {other} also uses"
    )]
    Socket { path: String, proxy: String, other: Party },
}

/// Who made the first claim.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Party {
    Proxy(String),
    Pod,
    Injector,
}

impl Conflict {
    /// Whether both claims come from the same AuthProxyWorkload, so that it fits in no pod at all.
    pub fn is_internal(&self) -> bool {
        let (Self::Port { proxy, other, .. }
        | Self::Variable { proxy, other, .. }
        | Self::Socket { proxy, other, .. }) = self;
        matches!(other, Party::Proxy(name) if name == proxy) || *other == Party::Injector
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Proxy(name) => write!(f, "AuthProxyWorkload {name}"),
            Self::Pod => f.write_str("a container of the pod"),
            Self::Injector => f.write_str("the injector"),
        }
    }
}
