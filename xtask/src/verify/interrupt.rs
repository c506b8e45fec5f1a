//! Turns Ctrl-C into an orderly end, so that the servers are gone when the prompt returns.

use std::io;
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// What a shell reports after Ctrl-C.
const INTERRUPTED: u8 = 130;

pub(super) struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub(super) fn catch() -> io::Result<Self> {
        let caught = Arc::default();
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
            signal_hook::flag::register(signal as i32, Arc::clone(&caught))?;
        }
        Ok(Self(caught))
    }

    /// The status to exit with, if a signal has come.
    pub(super) fn exit_code(&self) -> Option<ExitCode> {
        self.0.load(Ordering::Relaxed).then(|| INTERRUPTED.into())
    }

    /// Waits for a child, passing an interruption on to it.
    pub(super) fn wait_for(&self, mut child: Child) -> io::Result<ExitStatus> {
        while self.exit_code().is_none() {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            thread::sleep(POLL_INTERVAL);
        }
        kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM)?;
        child.wait()?;
        Err(io::ErrorKind::Interrupted.into())
    }
}
