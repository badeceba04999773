use super::*;

type Files<'a> = &'a [(&'a str, &'a str)];

const NODE: (&str, &str) = ("app/Pulumi.yaml", "name: app\nruntime: nodejs");
const PYTHON: (&str, &str) = ("app/Pulumi.yaml", "name: app\nruntime: python");
const PACKAGE: (&str, &str) = ("app/package.json", r#"{"main": "index.ts"}"#);
const MODULE: (&str, &str) = ("app/node_modules/a/index.js", "installed");

fn write(root: &Path, files: Files<'_>) {
    for (name, content) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), content).unwrap();
    }
}

/// Whether what `install` wrote into `base` is in place, once a commit has changed `edited`.
fn survives(base: Files<'_>, install: Files<'_>, edited: &str) -> bool {
    let scratch = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| scratch.path().join(name));
    let (mut dependencies, dir) = (Dependencies::default(), Path::new("app"));
    write(&old, base);
    assert!(!dependencies.carry_over(&new, &old, dir));
    write(&old, install);
    dependencies.note_install(&old);
    write(&old, &[("app/left-by-a-run", "")]);
    write(&new, base);
    write(&new, &[(edited, "edited")]);
    let is_carried = dependencies.carry_over(&old, &new, dir);
    for (name, content) in install {
        assert_eq!(fs::read_to_string(new.join(name)).is_ok_and(|it| it == *content), is_carried);
    }
    assert!(!new.join("app/left-by-a-run").exists());
    is_carried
}

#[test]
fn code_keeps_the_dependencies_and_a_manifest_does_not() {
    let base = [NODE, PACKAGE, ("app/package-lock.json", "{}"), ("package.json", "{}")];
    let install = [MODULE, ("app/package-lock.json", "rewritten")];
    for code in ["app/index.ts", "app/Pulumi.dev.yaml", "other/package.json", "package.json"] {
        assert!(survives(&base, &install, code), "{code}");
    }
    for manifest in ["app/package.json", "app/package-lock.json", "app/yarn.lock", ".npmrc"] {
        assert!(!survives(&base, &install, manifest), "{manifest}");
    }
}

#[test]
fn local_packages_and_the_members_of_a_workspace_count() {
    let local = ("app/package.json", "\u{feff}{\"devDependencies\": {\"a\": \"file:../lib\"}}");
    let base = [NODE, local, ("lib/index.js", "")];
    assert!(survives(&base, &[MODULE], "app/index.ts"));
    assert!(!survives(&base, &[MODULE], "lib/index.js"));

    let built = ("built/package.json", r#"{"scripts": {"prepare": "tsc"}}"#);
    let base = [NODE, PACKAGE, built, ("package.json", r#"{"workspaces": ["*"]}"#)];
    let hoisted = [("node_modules/a/index.js", "installed"), ("built/dist/index.js", "compiled")];
    assert!(survives(&base, &hoisted, "app/index.ts"));
    assert!(!survives(&base, &hoisted, "other/package.json"));
    assert!(!survives(&base, &hoisted, "built/index.ts"));
}

#[test]
fn python_lists_lead_to_other_lists_and_to_local_packages() {
    let venv = [("app/venv/pyvenv.cfg", "installed")];
    let lists = [("app/requirements.txt", "-r ../base.txt # see ."), ("base.txt", "../lib[extra]")];
    let base = [PYTHON, lists[0], lists[1], ("lib/a.py", "")];
    assert!(survives(&base, &venv, "app/__main__.py"));
    assert!(!survives(&base, &venv, "base.txt") && !survives(&base, &venv, "lib/a.py"));
    let base = [PYTHON, ("app/pyproject.toml", r#"a = {path = "../lib"}"#), ("lib/a.py", "")];
    assert!(survives(&base, &venv, "app/__main__.py") && !survives(&base, &venv, "lib/a.py"));
}

#[test]
fn an_install_that_may_depend_on_the_code_is_done_again() {
    let scripted = ("app/package.json", r#"{"scripts": {"postinstall": "tsc"}}"#);
    assert!(!survives(&[NODE, scripted], &[MODULE], "README.md"));
    let copying = ("pnpm-workspace.yaml", "injectWorkspacePackages: true");
    assert!(!survives(&[NODE, PACKAGE, copying], &[MODULE], "lib/index.js"));
    let compiled = ("app/Pulumi.yaml", "name: app\nruntime: dotnet");
    assert!(!survives(&[compiled], &[("app/obj/a", "built")], "README.md"));
    let generated = [MODULE, ("app/sdk.ts", "regenerated")];
    assert!(!survives(&[NODE, PACKAGE, ("app/sdk.ts", "")], &generated, "README.md"));
    assert!(!survives(&[NODE, PACKAGE], &generated, "app/sdk.ts"));
}
