//! TypeScript and Python programs, each in a folder of a larger git repository.

use std::process::Command;

use pulumi_testkit::{Pulumi, languages};
use serde_json::{Value, json};

use crate::{
    git_servers::{self, Repository},
    rig::{Rig, cluster, with},
};

/// Its provider is part of the program, so only a workspace with the source can destroy its file.
const TYPESCRIPT: &str = r#"
import * as pulumi from "@pulumi/pulumi";
declare const require: any;
const config = new pulumi.Config();
const text: string = `${require("greeting")} ${config.require("name")}`;
const provider: pulumi.dynamic.ResourceProvider = {
    async create(inputs) {
        require("fs").writeFileSync(inputs.path, inputs.text);
        return { id: "thing", outs: inputs };
    },
    async update(_id, _old, inputs) {
        require("fs").writeFileSync(inputs.path, inputs.text);
        return { outs: inputs };
    },
    async delete(_id, state) {
        require("fs").unlinkSync(state.path);
    },
};
class Thing extends pulumi.dynamic.Resource {}
new Thing(provider, "thing", { path: config.require("path"), text });
"#;

const PYTHON: &str = r#"
import greeting
import pulumi

config = pulumi.Config()
text = f"{greeting.TEXT} {config.require('name')}"
pulumi.CustomResource("fixture:index:Thing", "thing", {"path": config.require("path"), "value": text})
"#;

/// A Stack on a program that writes a dependency's greeting, and checked-in config, to `thing`.
struct Project {
    rig: Rig,
    repository: Repository,
    spec: Value,
}

impl Project {
    async fn start(pulumi: Pulumi, runtime: &str, env: Value) -> Self {
        let rig = Rig::with(cluster().await, pulumi, &[]).await;
        let (repository, source) = rig.repository().await;
        repository.commit_files(&[
            ("Pulumi.yaml", "name: other\nruntime: yaml"),
            ("infra/app/Pulumi.yaml", &format!("name: app\nconfig: stacks\nruntime: {runtime}")),
            ("infra/app/stacks/Pulumi.dev.yaml", "config:\n  app:name: world\n"),
        ]);
        let own = json!({
            "branch": "", "repoDir": "infra/app", "destroyOnFinalize": true, "retryLimit": 0,
            "config": {"path": rig.path("thing")}, "envRefs": env,
        });
        Self { spec: with(&source, &own), rig, repository }
    }

    async fn run(&self, commit: &str) {
        self.rig.stack("dev", with(&self.spec, &json!({"commit": commit}))).await;
    }

    /// `depend` commits the dependency with this greeting. There is no package for `missing`.
    /// `code` is the program's file and text, and `installed` the folder that an install makes.
    async fn live(
        &self,
        depend: impl Fn(&str) -> String,
        (code, installed): ((&str, &str), &str),
        install_error: &str,
    ) {
        let rig = &self.rig;
        self.run(&depend("hello")).await;
        rig.ready_after(1).await;
        assert_eq!(rig.read("thing"), "hello world");

        // Only an install would make the folder of dependencies afresh.
        let mark = rig.folder("dev").join("workspace").join(installed).join(".mark");
        std::fs::write(&mark, "").unwrap();
        let edited = code.1.replace("greeting\")} ", "greeting\")}, ").replace("TEXT} ", "TEXT}, ");
        self.run(&self.repository.commit_files(&[(code.0, &edited)])).await;
        rig.ready_after(2).await;
        assert_eq!((rig.read("thing"), mark.exists()), ("hello, world".into(), true));

        let good = depend("goodbye");
        self.run(&good).await;
        rig.ready_after(3).await;
        assert_eq!((rig.read("thing"), mark.exists()), ("goodbye world".into(), false));

        self.run(&depend("missing")).await;
        let failed = rig.says("dev", "Stalled", "WorkspaceFailed", install_error).await;
        crate::rig::assert_mentions(&failed["status"]["conditions"], "dev/agent.log");

        self.run(&good).await;
        rig.ready_after(4).await;
    }

    async fn destroy(&self) {
        self.rig.withdraw("dev").await;
        assert!(!self.rig.path("thing").exists());
    }
}

#[tokio::test]
async fn a_typescript_program_is_deployed_changed_rolled_back_and_destroyed() {
    let pulumi = Pulumi::install_with_language(languages::NODE);
    let sdk = pulumi.path_of(languages::NODE_SDK).canonicalize().unwrap();
    let sdk = format!("file:{}/node_modules/@pulumi/pulumi", sdk.display());
    // Checking the SDK's types would take most of the test's time.
    let on = json!({"type": "Literal", "literal": {"value": "true"}});
    let env = json!({"PULUMI_NODEJS_TRANSPILE_ONLY": on});
    let project = Project::start(pulumi, "nodejs", env).await;
    let depend = |greeting: &str| {
        let suffix = if greeting == "missing" { ".tgz" } else { "" };
        let dependency = format!("file:../../libs/{greeting}{suffix}");
        let manifest = json!({"main": "index.ts", "dependencies": {"@pulumi/pulumi": sdk, "greeting": dependency}});
        project.repository.commit_files(&[
            ("infra/app/index.ts", TYPESCRIPT),
            ("infra/app/package.json", &manifest.to_string()),
            // npm would run the scripts of the SDK, since it is a link.
            ("infra/app/.npmrc", "ignore-scripts=true\naudit=false\n"),
            (
                &format!("libs/{greeting}/package.json"),
                r#"{"name": "greeting", "version": "1.0.0"}"#,
            ),
            (&format!("libs/{greeting}/index.js"), &format!("module.exports = {greeting:?};")),
        ])
    };
    project
        .live(depend, (("infra/app/index.ts", TYPESCRIPT), "node_modules"), "libs/missing.tgz")
        .await;
    project.destroy().await;
}

#[tokio::test]
async fn a_python_program_is_deployed_changed_rolled_back_and_destroyed() {
    let pulumi = Pulumi::install_with_language(languages::PYTHON);
    let sdk =
        json!({"type": "Literal", "literal": {"value": pulumi.path_of(languages::PYTHON_SDK)}});
    let runtime = "{name: python, options: {virtualenv: venv}}";
    let project = Project::start(pulumi, runtime, json!({"PYTHONPATH": sdk})).await;
    let depend = |greeting: &str| {
        if greeting != "missing" {
            wheel(&project.repository, greeting);
        }
        project.repository.commit_files(&[
            ("infra/app/__main__.py", PYTHON),
            (
                "infra/app/requirements.txt",
                &format!("--find-links ../../libs\npulumi\n{greeting}\n"),
            ),
        ])
    };
    project
        .live(
            depend,
            (("infra/app/__main__.py", PYTHON), "venv"),
            "No matching distribution found for missing",
        )
        .await;

    // Distinct frames, since Python folds a recursion. Together they exceed every limit on the way.
    let frames = (0..200).map(|level| format!("def layer_{level}():\n    layer_{}()\n", level + 1));
    let deep =
        frames.collect::<Vec<_>>().concat() + "def layer_200():\n    {}['culprit']\nlayer_0()\n";
    depend("hello");
    project.run(&project.repository.commit_files(&[("infra/app/__main__.py", &deep)])).await;
    project.rig.says("dev", "Stalled", "UpdateFailed", "KeyError: 'culprit'").await;
    project.destroy().await;
}

/// Packs the distribution `name`, whose module `greeting` has that as its text, into `libs`.
fn wheel(repository: &Repository, name: &str) {
    let (libs, info) = (repository.0.join("libs"), format!("{name}-1.dist-info"));
    std::fs::create_dir_all(libs.join(&info)).unwrap();
    for (file, content) in [
        ("greeting.py".to_owned(), format!("TEXT = {name:?}\n")),
        (format!("{info}/METADATA"), format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")),
        (format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n".to_owned()),
        (format!("{info}/RECORD"), String::new()),
    ] {
        std::fs::write(libs.join(file), content).unwrap();
    }
    let archive = format!("{name}-1-py3-none-any.whl");
    let pack = ["-m", "zipfile", "--create", &archive, "greeting.py", &info];
    git_servers::run(Command::new("python3").args(pack).current_dir(libs));
}
