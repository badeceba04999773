//! The programs that can be installed, and the exact packages that they come from.

use std::error::Error;
use std::path::{Path, PathBuf};

/// A conda-forge package for `linux-64`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Package {
    pub file: &'static str,
    pub sha256: &'static str,
}

const SERVER: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
};
const NODE: Package = Package {
    file: "kubernetes-node-1.34.3-h6950dcc_0.conda",
    sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
};
const CLIENT: Package = Package {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
};
const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
const HELM: Package = Package {
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
};
const COREDNS: Package = Package {
    file: "coredns-1.8.4-ha8f183a_0.tar.bz2",
    sha256: "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
};
const ACTIONLINT: Package = Package {
    file: "actionlint-1.7.12-h8bc977c_0.conda",
    sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
};
pub(super) const GO: Package = Package {
    file: "go-1.26.3-h1a1113d_0.conda",
    sha256: "79ca91d63d14f0eb151a6e3e199b880e277e8485083f7001321b6c3178f877da",
};

/// A program with a pinned version.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    name: &'static str,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Conda(Package),
    Go,
    Custom(Provide),
}

type Provide = fn(&str, &Path) -> Result<PathBuf, Box<dyn Error + Send + Sync>>;

impl Tool {
    /// The API server's store.
    pub const ETCD: Self = Self::conda("etcd", ETCD);
    /// Saves and restores snapshots of etcd.
    pub const ETCDCTL: Self = Self::conda("etcdctl", ETCD);
    /// The Kubernetes API server.
    pub const API_SERVER: Self = Self::conda("kube-apiserver", SERVER);
    /// Kubernetes' built-in controllers.
    pub const CONTROLLER_MANAGER: Self = Self::conda("kube-controller-manager", SERVER);
    /// The pod scheduler.
    pub const SCHEDULER: Self = Self::conda("kube-scheduler", SERVER);
    /// The node agent.
    pub const KUBELET: Self = Self::conda("kubelet", NODE);
    /// Starts a control plane on a node.
    pub const KUBEADM: Self = Self::conda("kubeadm", NODE);
    /// The Service proxy.
    pub const KUBE_PROXY: Self = Self::conda("kube-proxy", NODE);
    /// Cluster DNS.
    pub const COREDNS: Self = Self::conda("coredns", COREDNS);
    /// The Kubernetes command line.
    pub const KUBECTL: Self = Self::conda("kubectl", CLIENT);
    /// The chart installer.
    pub const HELM: Self = Self::conda("helm", HELM);
    /// The checker for GitHub workflows.
    pub const ACTIONLINT: Self = Self::conda("actionlint", ACTIONLINT);
    /// The Go toolchain, for building a [custom](Self::custom) tool.
    pub const GO: Self = Self { name: "go", origin: Origin::Go };

    /// A control plane and its clients.
    pub const STANDARD: &[Self] =
        &[Self::ETCD, Self::API_SERVER, Self::CONTROLLER_MANAGER, Self::KUBECTL, Self::HELM];

    /// Every tool but [`GO`](Self::GO).
    pub const ALL: &[Self] = &[
        Self::ETCD,
        Self::ETCDCTL,
        Self::API_SERVER,
        Self::CONTROLLER_MANAGER,
        Self::SCHEDULER,
        Self::KUBELET,
        Self::KUBEADM,
        Self::KUBE_PROXY,
        Self::COREDNS,
        Self::KUBECTL,
        Self::HELM,
        Self::ACTIONLINT,
    ];

    /// A program of your own choosing. Unless a variable points to one, `provide` gets its name
    /// and the cache folder, and returns its path. It may be called by several processes at once.
    pub const fn custom(name: &'static str, provide: Provide) -> Self {
        Self { name, origin: Origin::Custom(provide) }
    }

    const fn conda(name: &'static str, package: Package) -> Self {
        Self { name, origin: Origin::Conda(package) }
    }

    pub(super) fn package_file(self) -> Option<&'static str> {
        match self.origin {
            Origin::Conda(package) => Some(package.file),
            Origin::Go => Some(GO.file),
            Origin::Custom(_) => None,
        }
    }

    /// The program's file name.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The environment variable that points to the user's own copy, such as `FIXPOINT_KUBE_APISERVER`.
    pub fn variable(self) -> String {
        format!("FIXPOINT_{}", self.name.to_uppercase().replace('-', "_"))
    }
}

impl Package {
    pub fn programs(self) -> Vec<&'static str> {
        Tool::ALL
            .iter()
            .filter(|tool| tool.package_file() == Some(self.file))
            .map(|tool| tool.name)
            .collect()
    }

    pub fn stem(self) -> &'static str {
        self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2")
    }
}
