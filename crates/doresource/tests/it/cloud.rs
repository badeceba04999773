//! The fixture provider's cloud, which is a folder. `xtask/tools/pulumi-plugins/fixture/cloud.go`
//! describes it.

use std::{fs, path::PathBuf};

use reconcile_testkit::eventually;
use serde_json::Value;

pub struct Cloud(pub PathBuf);

impl Cloud {
    /// Every call so far. A line that is still being written is left out.
    pub fn calls(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.0.join("calls.jsonl")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn of(&self, call: &str) -> Vec<Value> {
        self.calls().into_iter().filter(|made| made["call"] == call).collect()
    }

    pub fn count(&self, call: &str) -> usize {
        self.of(call).len()
    }

    /// The names of the creates, updates and deletes so far, in order.
    pub fn mutations(&self) -> Vec<String> {
        let names = self.calls().into_iter().map(|made| made["call"].as_str().unwrap().to_owned());
        names.filter(|name| ["create", "update", "delete"].contains(&name.as_str())).collect()
    }

    pub async fn wait_for(&self, call: &str, times: usize) {
        eventually(&format!("{times} calls of {call}"), || async {
            let made = self.count(call);
            if made >= times { Ok(()) } else { Err(made) }
        })
        .await;
    }

    /// The ids of the objects that exist, sorted.
    pub fn ids(&self) -> Vec<String> {
        let files = fs::read_dir(self.0.join("objects")).into_iter().flatten();
        let mut ids: Vec<_> = files
            .map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned())
            .collect();
        ids.sort();
        ids
    }

    pub async fn wait_for_objects(&self, count: usize) {
        eventually(&format!("{count} objects in the cloud"), || async {
            let ids = self.ids();
            if ids.len() == count { Ok(()) } else { Err(ids.join(", ")) }
        })
        .await;
    }

    pub fn object(&self, id: &str) -> Value {
        serde_json::from_slice(&fs::read(self.file(id)).unwrap()).unwrap()
    }

    pub fn put(&self, id: &str, object: &Value) {
        fs::create_dir_all(self.0.join("objects")).unwrap();
        fs::write(self.0.join("draft"), object.to_string()).unwrap();
        fs::rename(self.0.join("draft"), self.file(id)).unwrap();
    }

    /// An object that someone else has made.
    pub fn plant(&self, id: &str, mut object: Value) {
        object["__meta"] = format!(r#"{{"schema_version":"1","handle":"{id}"}}"#).into();
        self.put(id, &object);
    }

    pub fn remove(&self, id: &str) {
        fs::remove_file(self.file(id)).unwrap();
    }

    /// Writes a file that steers calls, such as `all.hold-create`.
    pub fn steer(&self, file: &str, content: &str) {
        fs::write(self.0.join(file), content).unwrap();
    }

    pub fn release(&self, file: &str) {
        fs::remove_file(self.0.join(file)).unwrap();
    }

    fn file(&self, id: &str) -> PathBuf {
        self.0.join("objects").join(format!("{id}.json"))
    }
}
