//! Which kinds there are.

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};

use super::{Failure, Server};
use crate::doctor::identity::Kind;

/// Changing all the time is what these are for.
const RESTLESS: [(&str, &str); 4] = [
    ("", "Event"),
    ("events.k8s.io", "Event"),
    ("coordination.k8s.io", "Lease"),
    ("coordination.k8s.io", "LeaseCandidate"),
];

#[derive(Default)]
pub struct Catalog {
    /// Each kind, and the path of its collection.
    pub kinds: Vec<(Kind, String)>,
    /// The API versions that would not say what they serve.
    pub failed: Vec<(String, Failure)>,
}

/// The kinds that can be watched in `namespace`, or anywhere. Each is in the most preferred version
/// that serves it.
pub async fn discover(server: &Server, namespace: Option<&str>) -> Result<Catalog, Failure> {
    let mut versions = vec!["v1".to_owned()];
    for mut group in server.fetch::<APIGroupList>("/apis").await?.groups {
        group.versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
        versions.extend(group.versions.into_iter().map(|version| version.group_version));
    }
    let root =
        |version: &str| format!("/{}/{version}", if version == "v1" { "api" } else { "apis" });
    let ask = async |version: &String| server.fetch::<APIResourceList>(&root(version)).await;
    let answers = join_all(versions.iter().map(ask)).await;

    let (mut catalog, mut known) = (Catalog::default(), BTreeSet::new());
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    for (version, answer) in versions.into_iter().zip(answers) {
        let resources = match answer {
            Ok(list) => list.resources,
            Err(failure) => {
                catalog.failed.push((version, failure));
                continue;
            }
        };
        for resource in resources {
            let kind = Kind::new(&version, &resource.kind);
            let can = |verb| resource.verbs.iter().any(|offered| offered == verb);
            let wanted = can("list")
                && can("watch")
                && !resource.name.contains('/')
                && (resource.namespaced || namespace.is_none())
                && !RESTLESS.iter().any(|(group, name)| kind.is(group, name));
            if wanted && known.insert((kind.group.clone(), resource.name.clone())) {
                catalog.kinds.push((kind, format!("{}{scope}/{}", root(&version), resource.name)));
            }
        }
    }
    Ok(catalog)
}
