//! What a run measured, as its JSON file holds it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Results {
    pub device: String,
    pub commit: Option<String>,
    pub copy_gbps: f64,
    pub launch_us: f64,
    pub rows: Vec<Timing>,
}

#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub case: String,
    pub us: f64,
    pub peer: Option<String>,
    pub peer_us: Option<f64>,
    /// Each plan's description and time, from the one that the planner chose on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plans: Vec<(String, f64)>,
}

impl Timing {
    /// The fastest plan.
    pub fn best(&self) -> Option<&(String, f64)> {
        self.plans.iter().min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// How much slower than that the chosen plan is: 0.1 for 10%.
    pub fn excess(&self) -> Option<f64> {
        Some(self.plans.first()?.1 / self.best()?.1 - 1.0)
    }
}

impl Results {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        save(path, &(serde_json::to_string_pretty(self)? + "\n"))
    }
}

pub fn save(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
