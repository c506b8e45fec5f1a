//! Private files, written whole, and locks.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use crate::error::{PathContext, StackError};

/// Under root, Postgres runs as `nobody`, and only Linux can let it through a closed folder.
const FOLDER_MODE: u32 = if cfg!(target_os = "linux") { 0o700 } else { 0o711 };

pub(crate) fn create_private_folder(path: &Path) -> Result<(), StackError> {
    DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(path).with_path("create", path)
}

/// Opens a file that only its owner can read, creating it if need be.
pub(crate) fn open_private(path: &Path) -> Result<File, StackError> {
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .with_path("open", path)
}

/// Waits for an exclusive lock, which lasts until every copy of the file is closed.
pub(crate) fn lock(path: &Path) -> Result<File, StackError> {
    let file = open_private(path)?;
    file.lock().with_path("lock", path)?;
    Ok(file)
}

/// Replaces a file with one of mode 600. After a power cut it is the old or the new, whole.
pub(crate) fn write_durably(path: &Path, contents: &[u8]) -> Result<(), StackError> {
    let write = || -> io::Result<()> {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().with_path("write", path)
}

pub(crate) fn remove_folder(path: &Path) -> Result<(), StackError> {
    none_if_missing(fs::remove_dir_all(path)).with_path("remove", path).map(drop)
}

pub(crate) fn none_if_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
