use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use reconcile_testkit::Port;
use reconcile_testkit::tools::Tool;

/// `tools` with an empty cache, and a channel that refuses connections.
fn tools(cache: &Path, variables: &[(&str, &Path)]) -> Output {
    let closed = Port::reserve();
    Command::new(env!("CARGO_BIN_EXE_xtask"))
        .arg("tools")
        .env_clear()
        .env("XDG_CACHE_HOME", cache)
        .env("FIXPOINT_CONDA_CHANNEL", format!("http://{}", closed.address()))
        .envs(variables.iter().copied())
        .output()
        .unwrap()
}

#[test]
fn programs_that_the_user_points_to_win() {
    let home = tempfile::tempdir().unwrap();
    let (own, etcd) = (home.path().join("my tools"), home.path().join("newer etcd"));
    fs::create_dir(&own).unwrap();
    for tool in Tool::STANDARD {
        fs::write(own.join(tool.name()), "from the folder").unwrap();
    }
    fs::write(&etcd, "named").unwrap();

    let output = tools(home.path(), &[("FIXPOINT_TOOLS_DIR", &own), ("FIXPOINT_ETCD", &etcd)]);
    assert!(output.status.success(), "{output:?}");
    let stdout = String::from_utf8(output.stdout).unwrap();
    let folder = Path::new(stdout.lines().last().unwrap());
    assert_eq!(fs::read_to_string(folder.join("etcd")).unwrap(), "named");
    assert_eq!(fs::read_to_string(folder.join("helm")).unwrap(), "from the folder");
}

#[test]
fn a_failure_names_its_cause() {
    let home = tempfile::tempdir().unwrap();
    let typo = home.path().join("typo");
    for (variables, expected) in [
        (&[("FIXPOINT_TOOLS_DIR", &*typo)][..], "typo, which is not a folder"),
        (&[], "cannot download http://127.0.0.1:"),
    ] {
        let output = tools(home.path(), variables);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected), "{output:?}");
    }
}
