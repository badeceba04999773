//! The annotation that ties a pod or a pod template to one generation of an AuthProxyWorkload.
//!
//! Changing it on a template rolls the workload, so its text is exactly the Cloud SQL Auth Proxy Operator's.
//!
//! Generations start again when an AuthProxyWorkload is created again, so pods may have the right stamp and the wrong
//! proxy. Only then does a template get a second annotation, the mark, which the operator ignores.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{api::GROUP, inject::names};

const MARK_PREFIX: &str = "fixpoint.dev/";

/// The annotation's value: `<generation>[-deleted-<time>],<default image>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp<'a> {
    pub generation: i64,
    /// When the AuthProxyWorkload was deleted, in RFC 3339.
    pub deleted: Option<&'a str>,
    /// Empty if the spec names its own image.
    pub default_image: &'a str,
}

impl<'a> Stamp<'a> {
    pub fn parse(value: &'a str) -> Option<Self> {
        let (head, default_image) = value.split_once(',')?;
        let (generation, deleted) =
            head.split_once("-deleted-").map_or((head, None), |(a, b)| (a, Some(b)));
        Some(Self { generation: generation.parse().ok()?, deleted, default_image })
    }

    /// The default image that a live AuthProxyWorkload left here.
    pub fn image_in_use(self) -> Option<&'a str> {
        Some(self.default_image)
            .filter(|image| self.deleted.is_none() && crate::syntax::is_image(image))
    }
}

impl fmt::Display for Stamp<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.deleted {
            Some(time) => write!(f, "{}-deleted-{time},{}", self.generation, self.default_image),
            None => write!(f, "{},{}", self.generation, self.default_image),
        }
    }
}

/// The annotation's key for the AuthProxyWorkload called `name`.
pub(crate) fn key(name: &str) -> String {
    format!("{GROUP}/{name}")
}

/// The key of the mark for the AuthProxyWorkload called `name`.
pub(crate) fn mark_key(name: &str) -> String {
    format!("{MARK_PREFIX}{}", names::label(name))
}

pub(crate) fn is_mark_key(key: &str) -> bool {
    key.strip_prefix(MARK_PREFIX).is_some_and(|name| name.starts_with(names::PREFIX))
}

/// A mark's value, from when the AuthProxyWorkload was created and the digest of its spec.
pub(crate) fn mark(created: i64, digest: &str) -> String {
    format!("{created},{digest}")
}

/// When the AuthProxyWorkload that left `mark` was created.
pub(crate) fn marker_created(mark: &str) -> Option<i64> {
    mark.split_once(',')?.0.parse().ok()
}

/// The annotations of this kind on one pod or template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Stamps(Arc<[(Box<str>, Box<str>)]>);

impl Stamps {
    pub fn among<'a>(annotations: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let ours = |(key, value): (&str, &str)| {
            Some((key.strip_prefix(GROUP)?.strip_prefix('/')?.into(), value.into()))
        };
        Self(annotations.into_iter().filter_map(ours).collect())
    }

    /// Each readable stamp, with the name of its AuthProxyWorkload.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Stamp<'_>)> {
        self.0.iter().filter_map(|(name, value)| Some((&**name, Stamp::parse(value)?)))
    }

    pub fn get(&self, name: &str) -> Option<Stamp<'_>> {
        self.0.iter().find(|(key, _)| **key == *name).and_then(|(_, value)| Stamp::parse(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_reads_and_writes_back_unchanged() {
        for value in [
            "3,gcr.io/proxy:2.24.1",
            "3,",
            "4-deleted-2026-01-02T03:04:05Z,img",
            "4-deleted-2026-01-02T03:04:05Z,",
        ] {
            assert_eq!(Stamp::parse(value).unwrap().to_string(), value);
        }
        assert_eq!(
            Stamp::parse("4-deleted-2026-01-02T03:04:05Z,img").unwrap().image_in_use(),
            None
        );
    }

    #[test]
    fn what_is_no_image_is_not_adopted() {
        for image in [String::new(), "a b".into(), "a".repeat(100_000)] {
            assert_eq!(Stamp::parse(&format!("1,{image}")).unwrap().image_in_use(), None);
        }
    }

    #[test]
    fn only_readable_annotations_of_our_group_count() {
        let stamps = Stamps::among([
            ("cloudsql.cloud.google.com/a", "1,img"),
            ("cloudsql.cloud.google.com/b", "junk"),
            ("cloudsql.cloud.google.community/c", "1,img"),
        ]);
        assert_eq!(stamps.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["a"]);
    }
}
