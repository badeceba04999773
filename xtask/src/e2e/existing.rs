//! A cluster that the user names.

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use reconcile_testkit::tools::{self, Tool};

use super::run::{Run, outlive_interrupts};
use crate::command::Run as _;

pub struct Existing {
    /// Holds the named context alone, so that nothing can reach another.
    kubeconfig: String,
}

impl Existing {
    pub fn open(context: &str) -> Result<Self> {
        Self::extract(Command::new(tools::path(Tool::KUBECTL)?), context)
    }

    fn extract(mut kubectl: Command, context: &str) -> Result<Self> {
        // To kubectl, an empty name means the current context.
        ensure!(!context.is_empty(), "--context is empty");
        kubectl
            .args(["config", "view", "--minify", "--flatten"])
            .arg(format!("--context={context}"));
        let kubeconfig = kubectl.stdout_text();
        Ok(Self {
            kubeconfig: kubeconfig.with_context(|| format!("cannot read context {context:?}"))?,
        })
    }

    pub fn test(&self, run: &Run, registry: &str) -> Result<()> {
        // The run's name as the tag: a node may have cached an earlier image under any other.
        run.push_images(registry, &run.name)?;
        outlive_interrupts()?;
        let mut kubeconfig = tempfile::NamedTempFile::new()?;
        kubeconfig.write_all(self.kubeconfig.as_bytes())?;
        run.suite(kubeconfig.path(), registry, &run.name, None).run()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_CONTEXTS: &str = "
apiVersion: v1
kind: Config
current-context: production
contexts:
- {name: production, context: {cluster: production, user: production}}
- {name: staging, context: {cluster: staging, user: staging}}
clusters:
- {name: production, cluster: {server: 'https://production.invalid'}}
- {name: staging, cluster: {server: 'https://staging.invalid'}}
users:
- {name: production, user: {token: production-token}}
- {name: staging, user: {token: staging-token}}
";

    fn extract(context: &str) -> Result<String> {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(TWO_CONTEXTS.as_bytes())?;
        let mut kubectl = Command::new(tools::path(Tool::KUBECTL)?);
        kubectl.env("KUBECONFIG", file.path());
        Ok(Existing::extract(kubectl, context)?.kubeconfig)
    }

    #[test]
    fn the_suite_is_given_the_named_context_and_no_other() {
        let kubeconfig = extract("staging").unwrap();
        assert!(kubeconfig.contains("current-context: staging"), "{kubeconfig}");
        assert!(kubeconfig.contains("staging-token"), "{kubeconfig}");
        assert!(!kubeconfig.contains("production"), "{kubeconfig}");
    }

    #[test]
    fn a_missing_name_never_means_the_current_context() {
        assert_eq!(extract("").unwrap_err().to_string(), "--context is empty");
        assert_eq!(extract("stagin").unwrap_err().to_string(), r#"cannot read context "stagin""#);
    }
}
