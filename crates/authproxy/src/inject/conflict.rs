//! Why a set of proxies cannot be put in one pod.

/// Two claims on one thing. `proxy` is the AuthProxyWorkload whose claim came second.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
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
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Party {
    #[error("AuthProxyWorkload {0}")]
    Proxy(String),
    #[error("a container of the pod")]
    Pod,
    #[error("the injector")]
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
