//! Saved plans, and what each was made for.
//!
//! A saved plan is one gzip file: a line of JSON, its [`Label`], and then the CLI's plan. Its id is
//! its digest, so a copy can be kept anywhere, and no other plan can pass for it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA256};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::protocol::{Failure, MAX_PLAN_BYTES, Outcome, Reason, Secret};

const MAX_PLANS: usize = 4;
const MAX_LABEL_BYTES: u64 = 1024;
const ID_BYTES: usize = 16;
const FORMAT: u32 = 1;

/// A source, and a stack's config.
pub(super) struct Basis {
    pub source: Option<String>,
    pub config: Value,
}

/// What a plan was made for.
#[derive(Serialize, Deserialize)]
struct Label {
    version: u32,
    /// Keeps the id, which a status shows, from telling anything about secret config.
    salt: String,
    source: Option<String>,
    config: String,
}

impl Label {
    fn new(basis: &Basis, salt: String) -> io::Result<Self> {
        let config = digest(json!([salt, basis.config]).to_string().as_bytes())?;
        Ok(Self { version: FORMAT, salt, source: basis.source.clone(), config })
    }
}

pub(super) struct Plans {
    dir: PathBuf,
}

impl Plans {
    pub fn open(dir: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&dir)?;
        Ok(Self { dir })
    }

    /// Where the CLI writes a plan, and reads one.
    pub fn draft(&self) -> PathBuf {
        self.dir.with_file_name("plan.json")
    }

    /// Saves the draft, and notes its id and a copy in `outcome`.
    pub fn keep_draft(&self, basis: &Basis, outcome: &mut Outcome) -> io::Result<()> {
        let mut encoder = GzEncoder::new(NamedTempFile::new_in(&self.dir)?, Compression::default());
        writeln!(encoder, "{}", json!(Label::new(basis, crate::random_hex(16)?)?))?;
        io::copy(&mut File::open(self.draft())?, &mut encoder)?;
        let packed = encoder.finish()?;
        let id = digest(packed.reopen()?)?;
        self.make_room()?;
        let path = self.dir.join(&id);
        if packed.persist(&path)?.metadata()?.len() <= MAX_PLAN_BYTES as u64 {
            outcome.plan_copy = Some(STANDARD.encode(fs::read(path)?).into());
        } else {
            outcome.warnings.push(format!(
                "the plan exceeds {MAX_PLAN_BYTES} bytes packed, so it will not outlive its pod"
            ));
        }
        outcome.plan = Some(id);
        Ok(())
    }

    /// Makes plan `id` the draft, if it was made for `basis`. It may be here, or be `copy`.
    pub fn restore(&self, id: &str, copy: Option<&Secret>, basis: &Basis) -> Result<(), Failure> {
        let problem = match self.find(id, copy) {
            None if copy.is_some() => Some("is not in this workspace, and its copy was altered"),
            None => Some("was lost with its workspace"),
            Some(packed) => {
                self.unpack(packed, basis).map_err(Failure::internal("read the plan"))?
            }
        };
        problem.map_or(Ok(()), |problem| {
            Err(Failure::new(Reason::PlanUnavailable, format!("plan {id:?} {problem}")))
        })
    }

    pub fn discard(&self, id: &str) {
        let _ = self.path(id).map(fs::remove_file);
    }

    fn path(&self, id: &str) -> Option<PathBuf> {
        hex::decode(id).is_ok_and(|bytes| bytes.len() == ID_BYTES).then(|| self.dir.join(id))
    }

    fn find(&self, id: &str, copy: Option<&Secret>) -> Option<Box<dyn Read>> {
        let is_intact = |path: &Path| File::open(path).and_then(digest).is_ok_and(|own| own == id);
        if let Some(path) = self.path(id).filter(|path| is_intact(path)) {
            return Some(Box::new(File::open(path).ok()?));
        }
        let packed = STANDARD.decode(copy?.expose()).ok()?;
        (digest(packed.as_slice()).ok()? == id).then(|| Box::new(io::Cursor::new(packed)) as _)
    }

    /// Writes the draft, or says why the plan does not fit.
    fn unpack(&self, packed: impl Read, basis: &Basis) -> io::Result<Option<&'static str>> {
        let (mut plan, mut line) = (BufReader::new(GzDecoder::new(packed)), String::new());
        (&mut plan).take(MAX_LABEL_BYTES).read_line(&mut line)?;
        let made = serde_json::from_str::<Label>(&line).ok().filter(|made| made.version == FORMAT);
        let Some(made) = made else { return Ok(Some("was made by a later release")) };
        let present = Label::new(basis, made.salt)?;
        Ok(if made.source != present.source {
            Some("was made for another source")
        } else if made.config != present.config {
            Some("was made for another stack or config")
        } else {
            io::copy(&mut plan, &mut File::create(self.draft())?)?;
            None
        })
    }

    /// Keeps the newest files, of which the plan that is being saved is one.
    fn make_room(&self) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let entry = entry?;
            files.push((entry.metadata()?.modified()?, entry.path()));
        }
        files.sort();
        files.iter().rev().skip(MAX_PLANS).try_for_each(|(_, path)| fs::remove_file(path))
    }
}

pub(super) fn digest(mut content: impl Read) -> io::Result<String> {
    let (mut hasher, mut piece) = (Context::new(&SHA256), [0; 8192]);
    loop {
        match content.read(&mut piece)? {
            0 => return Ok(hex::encode(&hasher.finish().as_ref()[..ID_BYTES])),
            length => hasher.update(&piece[..length]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASIS: Basis = Basis { source: None, config: Value::Null };

    fn save(plans: &Plans, content: &[u8]) -> Outcome {
        let mut outcome = Outcome::default();
        fs::write(plans.draft(), content).unwrap();
        plans.keep_draft(&BASIS, &mut outcome).unwrap();
        outcome
    }

    #[test]
    fn few_plans_are_kept_and_a_large_one_has_no_copy() {
        let scratch = tempfile::tempdir().unwrap();
        let plans = Plans::open(scratch.path().join("plans")).unwrap();
        for _ in 0..2 * MAX_PLANS {
            assert!(save(&plans, b"{}").plan_copy.is_some());
        }
        let mut noise = vec![0; MAX_PLAN_BYTES];
        aws_lc_rs::rand::fill(&mut noise).unwrap();
        let large = save(&plans, &noise);
        assert!(large.plan_copy.is_none() && large.warnings[0].contains("will not outlive"));
        assert_eq!(fs::read_dir(&plans.dir).unwrap().count(), MAX_PLANS);

        fs::remove_file(plans.draft()).unwrap();
        plans.restore(&large.plan.unwrap(), None, &BASIS).unwrap();
        assert!(fs::read(plans.draft()).unwrap() == noise);
    }
}
