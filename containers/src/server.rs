//! One local server and its folder.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::error::{Doing, StackError};
use crate::files::{self, unless_missing};
use crate::process;
use crate::programs::Programs;
use crate::service::{Access, Durability, Service, new_password};

/// Long enough to recover a large store from a crash.
const START_TIMEOUT: Duration = Duration::from_mins(10);
/// For how long a start is tried again while something that it needs is taken.
const RETRY_PERIOD: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How the servers say that a port, or the memory or folder of a dying predecessor, is taken.
const TAKEN: [&str; 2] = [" in use", "already running"];
const LOG_TAIL_LINES: usize = 15;

const ACCESS: &str = "credentials.json";
const DATA: &str = "data";
const LOCK: &str = "server.lock";
const LOG: &str = "server.log";
const PREVIOUS_LOG: &str = "previous.log";
/// Present once the process that holds the lock has been seen to accept connections.
const READY: &str = "ready";

/// What starting any server takes.
pub(crate) struct Launcher<'a> {
    pub(crate) programs: Programs,
    pub(crate) scripts: PathBuf,
    pub(crate) durability: Durability,
    pub(crate) stack_lock: &'a File,
}

pub(crate) struct Server {
    pub(crate) service: Service,
    folder: PathBuf,
}

impl Server {
    pub(crate) fn new(service: Service, stack: &Path) -> Self {
        Self { service, folder: stack.join(service.role()) }
    }

    /// How to reach the server, if it is up.
    pub(crate) fn running(&self) -> Result<Option<Access>, StackError> {
        // In this order, since a start removes the mark before the new process exists.
        if self.is_alive()? && self.path(READY).exists() { self.access() } else { Ok(None) }
    }

    /// Starts the server, or sees through a start that an interrupted caller began.
    pub(crate) fn start(&self, launcher: &Launcher) -> Result<(), StackError> {
        let last_try = Instant::now() + RETRY_PERIOD;
        loop {
            if !self.is_alive()? {
                self.spawn(launcher)?;
            }
            if self.becomes_ready()? {
                return files::open_private(&self.path(READY)).map(drop);
            }
            let log = self.log()?;
            if Instant::now() > last_try || !TAKEN.iter().any(|words| log.contains(words)) {
                let lines: Vec<_> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
                return Err(StackError::Start { service: self.service, log: self.path(LOG), tail });
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    pub(crate) fn stop(&self) -> Result<(), StackError> {
        process::end(self.service, &self.path(LOCK), &[self.stop_signal(), Signal::SIGKILL])
    }

    pub(crate) fn kill(&self) -> Result<(), StackError> {
        process::end(self.service, &self.path(LOCK), &[Signal::SIGKILL])
    }

    fn spawn(&self, launcher: &Launcher) -> Result<(), StackError> {
        files::create_private_folder(&self.folder)?;
        let (ready, log_path) = (self.path(READY), self.path(LOG));
        unless_missing(fs::remove_file(&ready)).doing("remove", &ready)?;
        unless_missing(fs::rename(&log_path, self.path(PREVIOUS_LOG))).doing("move", &log_path)?;
        let log = files::open_private(&log_path)?;
        let mut command = self.command(launcher, &self.renew_access()?);
        let run = move || -> io::Result<_> {
            // The supervisor shares the stack's lock until the server has taken its own, so a
            // caller killed in between leaves no gap in which to start a second server.
            command.stdin(launcher.stack_lock.try_clone()?);
            command.stdout(log.try_clone()?).stderr(log).status()
        };
        run().doing("run", &launcher.programs.path_of("python3")).map(drop)
    }

    fn command(&self, launcher: &Launcher, Access { port, password }: &Access) -> Command {
        let Launcher { programs, scripts, durability, .. } = launcher;
        let (data, port) = (self.path(DATA), port.to_string());
        let mut command = programs.command(scripts, "supervise");
        command.arg(self.path(LOCK)).arg(self.stop_signal().as_str());
        command.env("HOME", &self.folder).envs(self.service.variables(password));
        match self.service {
            Service::Lake => command
                .args(programs.script("front"))
                .args(["--host", "127.0.0.1", "--port", &port, "--path"])
                .arg(data),
            Service::Served => command
                .args(programs.script("postgres"))
                .args(["-h", "127.0.0.1", "-p", &port, "-c", "unix_socket_directories="])
                .args(durability.postgres_arguments())
                .env("PGDATA", data),
            Service::Bucket => command
                .arg(programs.path_of("minio"))
                .args(["server", "--anonymous", "--address", &format!("127.0.0.1:{port}")])
                .arg(data),
        };
        command
    }

    /// Goes by the server's own word: whoever answers on its port might be a stranger.
    fn becomes_ready(&self) -> Result<bool, StackError> {
        let announcement = match self.service {
            Service::Lake => "Ready for connections",
            Service::Served => "ready to accept connections",
            Service::Bucket => "API: http://",
        };
        let deadline = Instant::now() + START_TIMEOUT;
        while self.is_alive()? && Instant::now() < deadline {
            if self.log()?.contains(announcement) {
                return Ok(true);
            }
            thread::sleep(process::POLL_INTERVAL);
        }
        Ok(false)
    }

    /// Keeps the password, and the port too while it is free, so that URLs outlast a restart.
    fn renew_access(&self) -> Result<Access, StackError> {
        let path = self.path(ACCESS);
        let mut access = match self.access()? {
            Some(access) => access,
            None if self.service == Service::Served && self.path(DATA).exists() => {
                return Err(StackError::CredentialsLost(path));
            }
            None => Access { port: 0, password: new_password() },
        };
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.local_addr();
        let address = bind(access.port).or_else(|_| bind(0));
        access.port = address.doing("find a free port for", &self.folder)?.port();
        files::write_durably(&path, &serde_json::to_vec(&access).doing("write", &path)?)?;
        Ok(access)
    }

    fn access(&self) -> Result<Option<Access>, StackError> {
        let path = self.path(ACCESS);
        let bytes = unless_missing(fs::read(&path)).doing("read", &path)?;
        bytes.map(|bytes| serde_json::from_slice(&bytes).doing("read", &path)).transpose()
    }

    fn log(&self) -> Result<String, StackError> {
        let path = self.path(LOG);
        Ok(String::from_utf8_lossy(&fs::read(&path).doing("read", &path)?).into_owned())
    }

    fn is_alive(&self) -> Result<bool, StackError> {
        Ok(process::holder(&self.path(LOCK))?.is_some())
    }

    fn stop_signal(&self) -> Signal {
        // On SIGTERM, Postgres would wait for its clients to leave.
        if self.service == Service::Served { Signal::SIGINT } else { Signal::SIGTERM }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }
}
