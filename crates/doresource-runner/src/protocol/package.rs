//! The ways of naming a package.

use std::path::PathBuf;

use semver::Version;

use super::{Code, Failure};

const GIT_PREFIXES: [&str; 5] =
    ["github.com/", "gitlab.com/", "bitbucket.org/", "git://", "https://"];

#[derive(Debug, PartialEq)]
pub enum Package {
    Named {
        name: String,
        version: Option<Version>,
    },
    Path(PathBuf),
    Git(String),
    /// `path` is `SOURCE/ORGANIZATION/NAME`.
    Registry {
        path: String,
        version: Option<Version>,
    },
}

impl Package {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let text = text.trim();
        let invalid = |why| Failure::new(Code::InvalidSpec, format!("package {text:?} {why}"));
        if text.starts_with("./") || text.starts_with('/') {
            return Ok(Self::Path(text.into()));
        }
        if GIT_PREFIXES.iter().any(|prefix| text.starts_with(prefix)) {
            return Ok(Self::Git(text.into()));
        }
        let (path, version) = text.split_once('@').unwrap_or((text, "latest"));
        let version = match version {
            "latest" => None,
            given => {
                Some(parse_version(given).ok_or_else(|| invalid("needs a version like 1.2.3"))?)
            }
        };
        let parts: Vec<_> = path.split('/').collect();
        match parts[..] {
            _ if !parts.iter().copied().all(is_name) => {
                Err(invalid("needs a name of letters, digits, '-', '_' and '.'"))
            }
            [name] => Ok(Self::Named { name: name.into(), version }),
            [_, _] => Ok(Self::Registry { path: format!("private/{path}"), version }),
            ["private" | "pulumi" | "opentofu", _, _] => {
                Ok(Self::Registry { path: path.into(), version })
            }
            _ => Err(invalid("is not of the form [private|pulumi|opentofu/]ORGANIZATION/NAME")),
        }
    }
}

/// Whether a runner would take `package` from its own files.
pub fn is_local(package: &str) -> bool {
    matches!(Package::parse(package), Ok(Package::Path(_)))
}

/// Whether `package` leaves a runner no choice of version. Git and path forms count as pinned.
pub fn is_pinned(package: &str) -> bool {
    !matches!(
        Package::parse(package),
        Ok(Package::Named { version: None, .. } | Package::Registry { version: None, .. })
    )
}

pub fn parse_version(text: &str) -> Option<Version> {
    text.strip_prefix('v').unwrap_or(text).parse().ok()
}

/// Whether `text` is safe as part of a file name, a URL and a command line.
pub fn is_name(text: &str) -> bool {
    text.len() <= 100
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_told_apart() {
        let parse = |text| Package::parse(text).unwrap();
        let version = Some(Version::new(7, 34, 0));
        assert_eq!(parse("aws"), Package::Named { name: "aws".into(), version: None });
        assert_eq!(
            parse("aws@v7.34.0\n"),
            Package::Named { name: "aws".into(), version: version.clone() }
        );
        assert_eq!(
            parse("acme/web"),
            Package::Registry { path: "private/acme/web".into(), version: None }
        );
        assert_eq!(
            parse("pulumi/a/b@7.34.0"),
            Package::Registry { path: "pulumi/a/b".into(), version }
        );
        assert_eq!(parse("github.com/a/b@main"), Package::Git("github.com/a/b@main".into()));
        assert_eq!(parse("./web"), Package::Path("./web".into()));
    }

    #[test]
    fn a_package_is_judged_as_it_would_be_run() {
        assert!([" /opt/a", "\n./a"].into_iter().all(is_local) && !is_local("acme/web"));
        let pins = ["aws@7.34.0", "github.com/a/b", "aws", "aws@latest", "acme/web"].map(is_pinned);
        assert_eq!(pins, [true, true, false, false, false]);
    }

    #[test]
    fn nothing_passes_for_a_path_or_a_flag() {
        for text in
            ["", "../x", "a/../b", "--help", "a b", "aws@", "aws@7", "a@1.0.0/..", "a/b/c", "a/b?x"]
        {
            assert_eq!(Package::parse(text).unwrap_err().code, Code::InvalidSpec, "{text}");
        }
    }
}
