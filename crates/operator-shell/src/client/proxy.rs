//! Which API servers `HTTPS_PROXY` does not apply to. kube reads that variable, but `NO_PROXY` only along with its own
//! proxy support, which our transport replaces.

use std::{env, net::IpAddr};

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::Kubeconfig;

/// Whether the current context's cluster has a `proxy-url`, which the environment does not override.
pub(super) fn is_named_in(kubeconfig: &Kubeconfig) -> bool {
    let current = kubeconfig.current_context.as_ref();
    let context = kubeconfig.contexts.iter().find(|named| Some(&named.name) == current);
    let name = context.and_then(|named| Some(&named.context.as_ref()?.cluster));
    let cluster = kubeconfig.clusters.iter().find(|named| Some(&named.name) == name);
    cluster
        .and_then(|named| named.cluster.as_ref()?.proxy_url.as_ref())
        .is_some_and(|url| !url.is_empty())
}

/// Whether `server` is reached directly: as in client-go, if it is on loopback or in `NO_PROXY`.
pub(super) fn is_exempt(server: &Uri) -> bool {
    let read = |name| env::var(name).ok().filter(|list| !list.is_empty());
    exempts(&read("NO_PROXY").or_else(|| read("no_proxy")).unwrap_or_default(), server)
}

fn exempts(list: &str, server: &Uri) -> bool {
    let host = server.host().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    // The matcher knows no ports, and applies `*` to names only.
    let with_port = format!("{host}:{}", server.port_u16().unwrap_or(443));
    host == "localhost"
        || address.is_ok_and(|address| address.is_loopback())
        || list.split(',').map(str::trim).any(|entry| entry == "*" || entry == with_port)
        || Matcher::builder().all("http://any").no(list).build().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_listed_servers_are_reached_directly() {
        for (list, server, direct) in [
            ("", "https://127.0.0.1:6443", true),
            ("", "https://[::1]:6443", true),
            ("", "https://localhost", true),
            ("", "https://api.corp.invalid", false),
            ("a.invalid, .corp.invalid", "https://api.corp.invalid:6443", true),
            ("corp.invalid", "https://notcorp.invalid", false),
            ("192.0.2.0/24", "https://192.0.2.7", true),
            ("192.0.2.7:6443", "https://192.0.2.7:6443", true),
            ("192.0.2.7:80", "https://192.0.2.7:6443", false),
            ("*", "https://192.0.2.7", true),
        ] {
            assert_eq!(exempts(list, &server.parse().unwrap()), direct, "{server} by {list:?}");
        }
    }

    #[test]
    fn only_the_current_cluster_names_the_proxy() {
        let named = |current: &str| {
            let text = format!(
                "current-context: {current}\n\
                 contexts: [{{name: a, context: {{cluster: x}}}}, {{name: b, context: {{cluster: z}}}}]\n\
                 clusters: [{{name: x, cluster: {{proxy-url: 'http://p.invalid'}}}}, {{name: z, cluster: {{}}}}]"
            );
            is_named_in(&Kubeconfig::from_yaml(&text).unwrap())
        };
        assert!(named("a") && !named("b"));
    }
}
