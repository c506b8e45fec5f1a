use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::{panic, thread};

use crate::error::{PathContext, StackError};
use crate::files;
use crate::programs::{self, Programs};
use crate::server::{Launcher, Server};
use crate::service::{Durability, Endpoints, Service};

/// Held while servers are started or stopped.
const LOCK: &str = "stack.lock";

/// Local servers on loopback, with their data under one home.
///
/// The servers outlive the process that started them, and run until [`down`](Self::down) or until
/// the home is deleted. Any number of processes may use one home at once.
#[derive(Clone, Debug)]
pub struct Stack {
    folder: PathBuf,
    durability: Durability,
}

impl Stack {
    /// The stack under `home`, which need not exist yet.
    pub fn at(home: &Path) -> Self {
        let folder = home.join("stack");
        Self { folder: path::absolute(&folder).unwrap_or(folder), durability: Durability::Durable }
    }

    pub(crate) fn temporary(home: &Path) -> Self {
        Self { durability: Durability::Temporary, ..Self::at(home) }
    }

    /// Starts those of `services` that are not up, and returns every server that then is.
    ///
    /// A user's first start installs the programs, showing its progress on standard error.
    pub fn up(&self, services: &[Service]) -> Result<Endpoints, StackError> {
        if self.stopped(services)?.is_empty() {
            return self.running();
        }
        let programs = Programs::ensure()?;
        self.create_folder()?;
        let stack_lock = &self.lock()?;
        let stopped = self.stopped(services)?;
        let scripts = self.folder.join("scripts");
        programs::unpack_scripts(&scripts)?;
        let launcher = Launcher { programs, scripts, durability: self.durability, stack_lock };
        in_parallel(&stopped, |server| server.start(&launcher))?;
        let started = stopped.iter().map(|server| server.service).collect();
        Ok(Endpoints { started, ..self.running()? })
    }

    /// The servers that are up. Starts and writes nothing.
    pub fn running(&self) -> Result<Endpoints, StackError> {
        let mut endpoints = Endpoints::default();
        for server in self.servers() {
            if let Some(credentials) = server.running()? {
                endpoints.add(server.service, credentials);
            }
        }
        Ok(endpoints)
    }

    /// Stops every server, and waits until each has ended. The data stays.
    pub fn down(&self) -> Result<(), StackError> {
        if !self.exists() {
            return Ok(());
        }
        let _lock = self.lock()?;
        in_parallel(&self.servers(), Server::stop)
    }

    /// Ends a server with SIGKILL, as a crash would, and waits until it has gone.
    pub fn kill(&self, service: Service) -> Result<(), StackError> {
        Server::new(service, &self.folder).kill()
    }

    /// The id of a running server's process.
    pub fn pid(&self, service: Service) -> Result<Option<u32>, StackError> {
        Server::new(service, &self.folder).pid()
    }

    /// Whether anything was ever started here.
    pub fn exists(&self) -> bool {
        self.folder.join(LOCK).exists()
    }

    fn servers(&self) -> [Server; 3] {
        Service::ALL.map(|service| Server::new(service, &self.folder))
    }

    fn stopped(&self, among: &[Service]) -> Result<Vec<Server>, StackError> {
        let mut stopped = Vec::new();
        for server in self.servers() {
            if among.contains(&server.service) && server.running()?.is_none() {
                stopped.push(server);
            }
        }
        Ok(stopped)
    }

    fn create_folder(&self) -> Result<(), StackError> {
        files::create_private_folder(&self.folder)?;
        // A home usually lies in a project's folder, and holds passwords.
        let ignore = self.folder.join(".gitignore");
        fs::write(&ignore, "*\n").with_path("write", &ignore)
    }

    fn lock(&self) -> Result<File, StackError> {
        files::lock(&self.folder.join(LOCK))
    }
}

fn in_parallel(
    servers: &[Server],
    act: impl Fn(&Server) -> Result<(), StackError> + Sync,
) -> Result<(), StackError> {
    thread::scope(|scope| {
        let threads: Vec<_> = servers.iter().map(|server| scope.spawn(|| act(server))).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    })
}
