//! Docker images made of the local programs, for an engine that can reach no registry.

use std::env;
use std::io;

use crate::Service;
use crate::error::{PathContext, StackError};
use crate::programs::{self, Programs};

/// The tag changes with the programs and the scripts, so an outdated stand-in is never run.
pub(super) fn stand_in(service: Service) -> String {
    format!("ledgerproof-stand-in/{}:{}", service.name(), programs::version())
}

/// Builds the three stand-ins, showing progress on standard error. Needs Linux and `docker`.
pub fn build_images() -> Result<(), StackError> {
    let programs = Programs::ensure()?;
    let scripts = tempfile::tempdir().with_path("create a folder in", &env::temp_dir())?;
    programs::unpack_scripts(scripts.path())?;
    let mut command = programs.command(scripts.path(), "images");
    // What `docker` needs to be found, and to find its engine.
    command.envs(env::vars_os().filter(|(name, _)| {
        name == "PATH" || name == "HOME" || name.to_string_lossy().starts_with("DOCKER_")
    }));
    command.args(Service::ALL.map(stand_in)).stdout(io::stderr());
    let status = command.status().with_path("run", &programs.path_of("python3"))?;
    if status.success() { Ok(()) } else { Err(StackError::Images) }
}
