//! One local server and its folder.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::error::{PathContext, StackError};
use crate::files::{self, none_if_missing};
use crate::process;
use crate::programs::Programs;
use crate::service::{Credentials, Durability, Service, random_password};

/// Long enough to recover a large store from a crash.
const START_TIMEOUT: Duration = Duration::from_mins(10);
/// For how long a start is tried again while something that it needs is taken.
const RETRY_PERIOD: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How the servers say that a port, or the memory or folder of a dying predecessor, is taken.
const IN_USE_MESSAGES: [&str; 2] = [" in use", "already running"];
const LOG_TAIL_LINES: usize = 15;

const CREDENTIALS: &str = "credentials.json";
const DATA: &str = "data";
const LOCK: &str = "server.lock";
const LOG: &str = "server.log";
const PREVIOUS_LOG: &str = "previous.log";
/// Present once the process that holds the lock has been seen to accept connections.
const READY: &str = "ready";

/// What is needed to start any server.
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
        Self { service, folder: stack.join(service.name()) }
    }

    /// How to reach the server, if it is up.
    pub(crate) fn running(&self) -> Result<Option<Credentials>, StackError> {
        // In this order, since a start removes the mark before the new process exists.
        if self.is_alive()? && self.path(READY).exists() { self.credentials() } else { Ok(None) }
    }

    /// Starts the server, or completes a start that an interrupted caller began.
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
            if Instant::now() > last_try || !IN_USE_MESSAGES.iter().any(|words| log.contains(words))
            {
                let lines: Vec<_> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
                return Err(StackError::Start { service: self.service, log: self.path(LOG), tail });
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    pub(crate) fn stop(&self) -> Result<(), StackError> {
        process::stop(self.service, &self.path(LOCK), &[self.stop_signal(), Signal::SIGKILL])
    }

    pub(crate) fn kill(&self) -> Result<(), StackError> {
        process::stop(self.service, &self.path(LOCK), &[Signal::SIGKILL])
    }

    fn spawn(&self, launcher: &Launcher) -> Result<(), StackError> {
        files::create_private_folder(&self.folder)?;
        let ready = self.path(READY);
        let log_path = self.path(LOG);
        none_if_missing(fs::remove_file(&ready)).with_path("remove", &ready)?;
        none_if_missing(fs::rename(&log_path, self.path(PREVIOUS_LOG)))
            .with_path("move", &log_path)?;
        let log = files::open_private(&log_path)?;
        let mut command = self.command(launcher, &self.assign_ports()?);
        let run = move || -> io::Result<_> {
            // The supervisor shares the stack's lock until the server has taken its own, so a
            // caller killed in between leaves no gap in which to start a second server.
            command.stdin(launcher.stack_lock.try_clone()?);
            command.stdout(log.try_clone()?).stderr(log).status()
        };
        run().with_path("run", &launcher.programs.path_of("python3")).map(drop)
    }

    fn command(&self, launcher: &Launcher, credentials: &Credentials) -> Command {
        let Credentials { port, tcp_port, password } = credentials;
        let Launcher { programs, scripts, durability, .. } = launcher;
        let data = self.path(DATA);
        let port = port.to_string();
        let mut command = programs.command(scripts, "supervise");
        command.arg(self.path(LOCK)).arg(self.stop_signal().as_str());
        command.env("HOME", &self.folder).envs(self.service.variables(password));
        match self.service {
            Service::Lake => command.args(programs.script("clickhouse")).arg(&self.folder).args([
                "127.0.0.1",
                &port,
                &tcp_port.unwrap_or_default().to_string(),
            ]),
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

    /// Reads the server's log, because another program may be the one that answers on its port.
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

    /// Keeps the password, and each port that is still free, so that URLs outlast a restart.
    fn assign_ports(&self) -> Result<Credentials, StackError> {
        let path = self.path(CREDENTIALS);
        let mut credentials = match self.credentials()? {
            Some(credentials) => credentials,
            None if self.service == Service::Served && self.path(DATA).exists() => {
                return Err(StackError::CredentialsLost(path));
            }
            None => Credentials { port: 0, tcp_port: None, password: random_password() },
        };
        // Each port stays bound until both are chosen, so that they differ.
        let mut bound = Vec::new();
        let mut free_port = |preferred| {
            let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
            let listener = bind(preferred).or_else(|_| bind(0))?;
            let port = listener.local_addr()?.port();
            bound.push(listener);
            io::Result::Ok(port)
        };
        let action = "find a free port for";
        credentials.port = free_port(credentials.port).with_path(action, &self.folder)?;
        if self.service == Service::Lake {
            let port = free_port(credentials.tcp_port.unwrap_or_default());
            credentials.tcp_port = Some(port.with_path(action, &self.folder)?);
        }
        files::write_durably(&path, &serde_json::to_vec(&credentials).with_path("write", &path)?)?;
        Ok(credentials)
    }

    fn credentials(&self) -> Result<Option<Credentials>, StackError> {
        let path = self.path(CREDENTIALS);
        let bytes = none_if_missing(fs::read(&path)).with_path("read", &path)?;
        bytes.map(|bytes| serde_json::from_slice(&bytes).with_path("read", &path)).transpose()
    }

    fn log(&self) -> Result<String, StackError> {
        let path = self.path(LOG);
        Ok(String::from_utf8_lossy(&fs::read(&path).with_path("read", &path)?).into_owned())
    }

    pub(crate) fn pid(&self) -> Result<Option<u32>, StackError> {
        Ok(process::lock_holder(&self.path(LOCK))?.map(|pid| pid.as_raw().cast_unsigned()))
    }

    fn is_alive(&self) -> Result<bool, StackError> {
        Ok(self.pid()?.is_some())
    }

    fn stop_signal(&self) -> Signal {
        // On SIGTERM, Postgres would wait for its clients to leave.
        if self.service == Service::Served { Signal::SIGINT } else { Signal::SIGTERM }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }
}
