//! Local stacks that clean up after their users, however those end.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};
use std::{env, io};

use nix::unistd::geteuid;

use super::TestServers;
use crate::error::{PathContext, StackError};
use crate::programs::{self, Programs};
use crate::{Service, Stack, files};

/// Bridges the gaps between one test process and the next.
const LINGER: Duration = Duration::from_secs(20);

/// Held by the process that will remove the stack, until it has.
pub(super) const REAPER_LOCK: &str = "reaper.lock";

/// A handle on a temporary stack, which is stopped and deleted once no process has one.
#[derive(Debug)]
pub struct ScratchStack {
    servers: TestServers,
    _lease: File,
}

impl ScratchStack {
    /// Starts or joins the one stack of this user's tests.
    pub(super) fn shared() -> Result<Self, StackError> {
        let name = format!("ledgerproof-tests-{}-{}", geteuid(), programs::version());
        Self::at(&env::temp_dir().join(name), LINGER)
    }

    /// Starts or joins the stack in `folder`, which goes once it has had no user for `linger`.
    pub fn at(folder: &Path, linger: Duration) -> Result<Self, StackError> {
        files::create_private_folder(folder)?;
        if fs::symlink_metadata(folder).with_path("inspect", folder)?.uid() != geteuid().as_raw() {
            return Err(io::Error::other("another user owns it")).with_path("use", folder);
        }
        let home = folder.join("home");
        let lease_path = folder.join("lease.lock");
        let lease = files::open_private(&lease_path)?;
        lease.lock_shared().with_path("lock", &lease_path)?;
        lease.set_modified(SystemTime::now()).with_path("touch", &lease_path)?;

        let _start_lock = files::lock(&folder.join("start.lock"))?;
        let stack = Stack::temporary(&home);
        if let Some(reaper_lock) = try_lock(&folder.join(REAPER_LOCK))? {
            // Whatever is here was left by a reboot, and was never synced.
            stack.down()?;
            files::remove_folder(&home)?;
            let programs = Programs::ensure()?;
            let scripts = home.join("scripts");
            programs::unpack_scripts(&scripts)?;
            let mut reaper = programs.command(&scripts, "reap");
            reaper.arg(&lease_path).arg(linger.as_secs_f64().to_string()).arg(&home);
            reaper.stdin(reaper_lock).stdout(Stdio::null()).stderr(Stdio::null());
            reaper.status().with_path("run", &programs.path_of("python3"))?;
        }
        let servers = TestServers::from_endpoints(stack.up(&Service::ALL)?);
        let servers =
            servers.ok_or_else(|| io::Error::other("a server ended")).with_path("use", &home)?;
        Ok(Self { servers, _lease: lease })
    }

    pub fn servers(&self) -> &TestServers {
        &self.servers
    }
}

/// `None` if another process has the lock.
fn try_lock(path: &Path) -> Result<Option<File>, StackError> {
    let file = files::open_private(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_path("lock", path),
    }
}
