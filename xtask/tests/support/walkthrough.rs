//! Runs the commands of a guide's quick start, and of `examples/<controller>/README.md`.
//!
//! Each controller's tests include this file. An `sh` block must succeed, and a `text` block must
//! match the end of what the block before it printed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use reconcile_testkit::tools::{self, Tool};
use reconcile_testkit::{Cluster, Process};

/// There is no node to run an image, so the test starts the controller, and helm only renders.
const WITHOUT_INSTALLING: &str = r#"
cargo() { [ "$1 $2" = "xtask image" ]; }
helm() { command helm "$@" --dry-run=client >/dev/null; }
"#;

/// Commands, and the output that the page shows for them.
struct Step {
    commands: String,
    output: Option<String>,
}

/// The text under one second-level heading.
struct Section {
    title: String,
    steps: Vec<Step>,
}

/// A reader at the root of the checkout, with kubectl set up for a cluster.
pub struct Reader {
    home: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Reader {
    pub fn new(cluster: &Cluster) -> Self {
        let programs = tools::install(Tool::STANDARD).unwrap();
        let variables = vec![
            ("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap())),
            ("KUBECONFIG", cluster.kubeconfig().display().to_string()),
            ("REGISTRY", "registry.example.com/team".to_owned()),
            ("API_SERVER", cluster.url()),
        ];
        Self { home: cluster.kubeconfig().with_file_name("reader"), variables }
    }

    /// Follows the controller's quick start, and then each of its examples.
    pub async fn follow(&self, controller: &str) {
        let mut sections = read(&format!("docs/{controller}.md"));
        sections.truncate(1);
        assert_eq!(sections[0].title, "Quick start", "the guide must open with it");
        sections.extend(read(&format!("examples/{controller}/README.md")));

        for entry in fs::read_dir(root().join("examples").join(controller)).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            let path = format!("examples/{controller}/{name}");
            assert!(
                name == "README.md" || sections.iter().any(|section| section.checks(&path)),
                "{path} needs a section in its README.md that applies it, and shows the output"
            );
        }
        for step in sections.iter().flat_map(|section| &section.steps) {
            self.run(step).await;
        }
    }

    async fn run(&self, Step { commands, output }: &Step) {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &format!("{WITHOUT_INSTALLING}{commands}")]);
        bash.current_dir(root()).env_clear().env("HOME", &self.home).envs(self.variables.clone());
        let mut process = Process::spawn(bash);
        assert!(process.wait_for_exit().await.success(), "these commands failed:\n{commands}");
        if let Some(output) = output {
            let matches = words(&process.log()).ends_with(&words(output));
            assert!(matches, "the page says that\n{commands}ends by printing\n{output}");
        }
    }
}

impl Section {
    /// Whether it uses the file, and then shows a result.
    fn checks(&self, path: &str) -> bool {
        let mut from_use = self.steps.iter().skip_while(|step| !step.commands.contains(path));
        from_use.any(|step| step.output.is_some())
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Column widths do not matter.
fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

fn read(page: &str) -> Vec<Section> {
    let text = fs::read_to_string(root().join(page)).unwrap();
    let section = |text: &str| {
        let mut steps = Vec::new();
        for block in text.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", commands) => steps.push(Step { commands: commands.into(), output: None }),
                ("text", output) if !steps.is_empty() => {
                    steps.last_mut().unwrap().output = Some(output.into());
                }
                _ => {}
            }
        }
        Section { title: text.lines().next().unwrap().to_owned(), steps }
    };
    text.split("\n## ").skip(1).map(section).collect()
}
