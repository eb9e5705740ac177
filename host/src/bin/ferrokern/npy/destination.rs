//! Where output goes. A file is replaced whole or not at all. Anything else is written to as it is.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use super::STANDARD_STREAM;

/// Has `write` fill what `path` names. A file keeps its old contents until the result is committed.
pub fn write_to(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Option<AtomicWriteFile>> {
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if path == STANDARD_STREAM {
        return write(&mut stdout).map(|()| None);
    }
    // This also refuses a loop of links.
    let existing = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        found => Some(found?),
    };
    let identity = |file: &Metadata| (file.dev(), file.ino());
    match (follow_links(path)?, existing) {
        // Opening it anew would lose the caller's position in it, and fails for a socket.
        (None, Some(open)) if identity(&open) == identity(&stdout.metadata()?) => {
            write(&mut stdout).map(|()| None)
        }
        (Some(target), None) => stage(&target, write).map(Some),
        (Some(target), Some(old)) if old.is_file() => {
            // A rename asks only for the folder's permission.
            File::options().write(true).open(&target)?;
            if old.permissions().readonly() {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
            }
            stage(&target, write).map(Some)
        }
        _ => write(&mut File::options().write(true).truncate(true).open(path)?).map(|()| None),
    }
}

fn stage(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<AtomicWriteFile> {
    let mut file = AtomicWriteFile::open(path)?;
    write(&mut file)?;
    // A full disk may show only now, and must show before any file is replaced.
    file.sync_all()?;
    Ok(file)
}

/// Where a chain of links ends, even if nothing is there. `None` if it leads through a file
/// descriptor, as `/dev/stdout` does: whoever holds that would not see a file that is renamed into place.
/// The links must not form a loop.
pub fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    while let (Ok(target), Some(folder)) = (path.read_link(), path.parent()) {
        if folder.canonicalize()?.starts_with("/proc") {
            return Ok(None);
        }
        path = folder.join(target);
    }
    Ok(Some(path))
}
