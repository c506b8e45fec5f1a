//! Finds and ends a server's process.
//!
//! A server holds a POSIX lock for as long as it lives, and the kernel names a lock's holder. So
//! no pid is ever stored, and none can be stale after a crash or a reboot.

use std::fs::File;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Service;
use crate::error::{PathContext, StackError};
use crate::files::none_if_missing;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Long enough for Postgres to write its last checkpoint to a slow disk.
const STOP_TIMEOUT: Duration = Duration::from_mins(1);

/// The live process that holds the lock, if any.
#[allow(clippy::cast_possible_truncation, trivial_numeric_casts)] // libc's types vary by system
pub(crate) fn lock_holder(lock: &Path) -> Result<Option<Pid>, StackError> {
    let Some(file) = none_if_missing(File::open(lock)).with_path("open", lock)? else {
        return Ok(None);
    };
    let mut query =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(&file, FcntlArg::F_GETLK(&mut query)).with_path("inspect", lock)?;
    Ok((query.l_type != libc::F_UNLCK as libc::c_short).then(|| Pid::from_raw(query.l_pid)))
}

/// Sends each signal in turn until the lock's holder has ended.
pub(crate) fn stop(service: Service, lock: &Path, signals: &[Signal]) -> Result<(), StackError> {
    let failure = |reason: String| Err(StackError::Stop { service, reason });
    for &signal in signals {
        let Some(pid) = lock_holder(lock)? else { return Ok(()) };
        // A holder in another pid namespace is reported as 0, which would signal our own group.
        if pid.as_raw() <= 0 {
            return failure("it runs in another container or on another machine".into());
        }
        match kill(pid, signal) {
            Ok(()) | Err(Errno::ESRCH) => {}
            Err(error) => return failure(format!("process {pid}: {error}")),
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while lock_holder(lock)?.is_some() && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL);
        }
    }
    lock_holder(lock)?.map_or(Ok(()), |pid| failure(format!("process {pid} outlived SIGKILL")))
}
