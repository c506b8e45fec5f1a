//! Paths as people type them, and the settings files at them.

use std::{
    env,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};

/// Room for some 60,000 contracts.
const MAX_SETTINGS_BYTES: u64 = 4 << 20;

/// Reads a settings file, or fails as soon as it is beyond the limit.
pub(crate) fn read_settings(path: &Path) -> io::Result<Vec<u8>> {
    let mut saved = Vec::new();
    File::open(path)?.take(MAX_SETTINGS_BYTES + 1).read_to_end(&mut saved)?;
    if saved.len() as u64 > MAX_SETTINGS_BYTES {
        let why = format!("a settings file is limited to {MAX_SETTINGS_BYTES} bytes");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    Ok(saved)
}

/// For a flag: a shell leaves the `~` of `--out=~/x`, and of a quoted variable, as it is.
pub(crate) fn typed_path(text: &str) -> Result<PathBuf> {
    ensure!(!text.is_empty(), "the path is empty");
    resolve(Path::new(""), Path::new(text))
}

/// The path from `base`, or from the user's home if it starts with `~` or `$HOME`. A folder that
/// really has such a name wins, since it may hold data.
pub(super) fn resolve(base: &Path, typed: &Path) -> Result<PathBuf> {
    let literal = base.join(typed);
    let mut parts = typed.components();
    let first = parts.next().and_then(|part| part.as_os_str().to_str()).unwrap_or_default();
    if !first.starts_with(['~', '$']) || literal.exists() {
        return Ok(literal);
    }
    ensure!(
        ["~", "$HOME", "${HOME}"].contains(&first),
        "only ~ and $HOME are expanded, not {first}: give the whole path"
    );
    Ok(env::home_dir().context("there is no home folder for ~ to stand for")?.join(parts))
}
