//! Saved plans, and what each was made for.

use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;

use super::settings::Applied;
use crate::protocol::{Failure, Reason};

const MAX_PLANS: usize = 4;

/// A source, and a stack's config.
pub(super) struct Basis {
    pub source: Option<String>,
    pub settings: Applied,
}

pub(super) struct Plans {
    dir: PathBuf,
    saved: VecDeque<(String, Basis)>,
}

impl Plans {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, saved: VecDeque::new() }
    }

    /// Where a preview writes its plan.
    pub fn draft(&self) -> PathBuf {
        self.dir.join("draft")
    }

    /// Keeps the draft under a new id, which it returns.
    pub fn keep_draft(&mut self, basis: Basis) -> Result<String, Failure> {
        let id = crate::random_hex(8).map_err(Failure::internal("name the plan"))?;
        fs::rename(self.draft(), self.dir.join(&id)).map_err(Failure::internal("keep the plan"))?;
        self.saved.push_back((id.clone(), basis));
        if self.saved.len() > MAX_PLANS {
            self.discard(&self.saved[0].0.clone());
        }
        Ok(id)
    }

    /// The file of plan `id`, if it was made for `basis`.
    pub fn find(&self, id: &str, basis: &Basis) -> Result<PathBuf, Failure> {
        let problem = match self.saved.iter().find(|(saved, _)| saved == id) {
            None => "is not in this workspace",
            Some((_, made)) if made.source != basis.source => "was made for another source",
            Some((_, made)) if !made.settings.same_config(&basis.settings) => {
                "was made for another stack or config"
            }
            Some(_) => return Ok(self.dir.join(id)),
        };
        Err(Failure::new(Reason::PlanUnavailable, format!("plan {id:?} {problem}")))
    }

    pub fn discard(&mut self, id: &str) {
        if let Some(index) = self.saved.iter().position(|(saved, _)| saved == id) {
            self.saved.remove(index);
            let _ = fs::remove_file(self.dir.join(id));
        }
    }
}
