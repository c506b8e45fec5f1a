//! The servers' programs, installed once per user, and the scripts that run them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use sha2::{Digest, Sha256};

use crate::error::{PathContext, StackError};
use crate::files;

macro_rules! scripts {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../python/", $path)))),*]
    };
}

const INSTALLER: &str = include_str!("../python/install.py");
/// Any change to it makes every user install the programs again.
const PINS: &str = include_str!("../python/pins.json");
const SCRIPTS: &[(&str, &str)] =
    scripts!["clickhouse.py", "images.py", "postgres.py", "reap.py", "supervise.py",];

/// Written last. It holds the folder's path, because the programs do not survive a move.
const COMPLETE_MARK: &str = "installed";

/// A complete installation.
pub(crate) struct Programs {
    prefix: PathBuf,
}

impl Programs {
    /// Finds the programs, installing them first if need be.
    pub(crate) fn ensure() -> Result<Self, StackError> {
        let root = root_folder().ok_or(StackError::NoProgramsFolder)?;
        fs::create_dir_all(&root).with_path("create", &root)?;
        let root = root.canonicalize().with_path("open", &root)?;
        let programs = Self { prefix: root.join(fingerprint([PINS])) };
        if !programs.are_complete() {
            let lock = files::lock(&root.join("install.lock"))?;
            if !programs.are_complete() {
                programs.install(&lock)?;
            }
        }
        Ok(programs)
    }

    pub(crate) fn path_of(&self, program: &str) -> PathBuf {
        self.prefix.join("bin").join(program)
    }

    /// The command line that runs a script, from the folder that [`unpack_scripts`] filled.
    pub(crate) fn script(&self, module: &str) -> Vec<PathBuf> {
        vec![self.path_of("python3"), "-sBm".into(), module.into()]
    }

    /// Runs a script, out of reach of the caller's `PYTHON*`, `PG*` and `MINIO_*` variables.
    pub(crate) fn command(&self, scripts: &Path, module: &str) -> Command {
        let mut command = Command::new(self.path_of("python3"));
        command.args(self.script(module).into_iter().skip(1)).current_dir(scripts).env_clear();
        command.envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C"), ("TZ", "UTC")]);
        command
    }

    fn are_complete(&self) -> bool {
        fs::read(self.prefix.join(COMPLETE_MARK))
            .is_ok_and(|path| OsStr::from_bytes(&path) == self.prefix)
    }

    fn install(&self, lock: &fs::File) -> Result<(), StackError> {
        let prefix = &self.prefix;
        eprintln!("Installing the local stack (once, about 1 GB) in {}", prefix.display());
        files::remove_folder(prefix)?;
        fs::create_dir(prefix).with_path("create", prefix)?;
        let script = prefix.join("install.py");
        files::write_durably(&script, INSTALLER.as_bytes())?;
        let status = Command::new("python3")
            .arg(script)
            .arg(prefix)
            .arg(PINS)
            // An installer that outlives this process keeps the lock, so no second one can start.
            .stdin(lock.try_clone().with_path("lock", prefix)?)
            .stdout(io::stderr())
            .status()
            .map_err(StackError::NoPython)?;
        if !status.success() {
            return Err(StackError::Install(prefix.clone()));
        }
        let mark = prefix.join(COMPLETE_MARK);
        fs::write(&mark, prefix.as_os_str().as_bytes()).with_path("write", &mark)
    }
}

/// The local stack's copy of one of Postgres's programs, such as `pg_dump`, if the stack is
/// installed and has this major version of Postgres.
pub fn installed_postgres_program(name: &str, major_version: u32) -> Option<PathBuf> {
    let prefix = root_folder()?.canonicalize().ok()?.join(fingerprint([PINS]));
    let programs = Programs { prefix };
    let is_that_version = PINS.contains(&format!("postgresql=={major_version}."));
    (is_that_version && programs.are_complete()).then(|| programs.path_of(name))
}

/// Writes this build's scripts into a folder.
pub(crate) fn unpack_scripts(folder: &Path) -> Result<(), StackError> {
    files::create_private_folder(folder)?;
    for (name, text) in SCRIPTS {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|present| present == text.as_bytes()) {
            fs::write(&path, text).with_path("write", &path)?;
        }
    }
    Ok(())
}

/// Changes whenever the programs or the scripts do.
pub(crate) fn version() -> String {
    fingerprint(SCRIPTS.iter().map(|(_, text)| *text).chain([PINS]))
}

fn fingerprint<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let digest = texts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    hex::encode(&digest[..6])
}

fn root_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("LEDGERPROOF_PROGRAMS").or_else(|| {
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
        Some(cache.join("ledgerproof").join("programs"))
    })
}
