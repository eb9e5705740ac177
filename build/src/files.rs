//! Folders and their contents.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// A hash of a list.
pub fn hex_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Every file under `folder`, in order.
pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = walk.collect::<Result<Vec<_>, _>>()?;
    Ok(entries
        .into_iter()
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.into_path())
        .collect())
}

/// Has `make` create `folder`, unless it exists. It is made under another name, so that one that was
/// interrupted is not taken for whole, and under a lock, since builds run side by side.
pub fn make_once(folder: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let parent = folder.parent().context("the root cannot be made")?;
    let lock = (fs::create_dir_all(parent).and_then(|()| File::create(parent.join("lock"))))
        .with_context(|| format!("cannot write in {}", parent.display()))?;
    lock.lock()?;
    if !folder.exists() {
        let unfinished = parent.join("unfinished");
        if unfinished.exists() {
            fs::remove_dir_all(&unfinished)?;
        }
        make(&unfinished)?;
        fs::rename(unfinished, folder)?;
    }
    Ok(())
}
