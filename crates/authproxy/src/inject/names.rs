//! Names of injected containers and volumes.
//!
//! Running pods are recognised by these names, so every name that the Cloud SQL Auth Proxy Operator could put in a pod
//! comes out the same here.

use crate::syntax::is_dns_label;

/// Starts the name of everything that is injected.
pub(crate) const PREFIX: &str = "csql-";
const ROOM: usize = 63 - PREFIX.len();

pub(crate) fn container(namespace: &str, name: &str) -> String {
    label(&format!("{namespace}-{name}"))
}

pub(super) fn socket_volume(name: &str, connection: &str) -> String {
    label(&format!("{name}-unix-{}", connection.to_lowercase().replace(':', "-")))
}

pub(super) fn credentials_volume(name: &str) -> String {
    label(&format!("{name}-credentials"))
}

/// A DNS label for `text`. Where characters have to be replaced, a hash keeps `a.b` apart from `a-b`.
pub(crate) fn label(text: &str) -> String {
    let plain = shorten(text);
    if is_dns_label(&plain) {
        return plain;
    }
    let replaced = text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    shorten(&format!("{replaced}-{:x}", fnv1a(text)))
}

fn shorten(text: &str) -> String {
    if text.len() <= ROOM {
        return format!("{PREFIX}{text}").to_lowercase();
    }
    let hash = format!("-{:x}", fnv1a(text));
    let (bytes, kept) = (text.as_bytes(), (ROOM - hash.len()) / 2);
    let ends = [&bytes[..kept], &bytes[bytes.len() - kept..]].concat();
    format!("{PREFIX}{}{hash}", String::from_utf8_lossy(&ends)).to_lowercase()
}

fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn valid_names_are_those_of_the_go_operator() {
        assert_eq!(container("default", "app"), "csql-default-app");
        assert_eq!(
            container("production-payments", "europe-west-orders-database-proxy-for-the-api"),
            "csql-production-payments-eurotabase-proxy-for-the-api-f55f1509"
        );
        assert_eq!(socket_volume("app", "Proj:r:db"), "csql-app-unix-proj-r-db");
    }

    #[test]
    fn a_dot_that_shortening_cuts_out_changes_nothing() {
        let (namespace, name) = ("a".repeat(30), format!("x.{}", "b".repeat(40)));
        assert_eq!(container(&namespace, &name), shorten(&format!("{namespace}-{name}")));
    }

    #[test]
    fn sanitised_names_stay_distinct() {
        assert!(container("ns", "a.b").starts_with("csql-ns-a-b-"));
        assert_ne!(container("ns", "a.b"), container("ns", "a-b"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_name_is_a_dns_label(name in "[a-z.-]{1,63}", connection in "\\PC{0,90}") {
            prop_assert!(is_dns_label(&container("ns", &name)));
            prop_assert!(is_dns_label(&socket_volume(&name, &connection)));
        }
    }
}
