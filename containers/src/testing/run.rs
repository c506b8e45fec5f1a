//! The servers of one whole test run.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use tokio::runtime::Runtime;

use super::scratch::REAPER_LOCK;
use super::{ScratchStack, TestServers, docker};
use crate::error::PathContext;
use crate::{Stack, StackError, files};

/// Where a test run's servers come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackChoice {
    /// Containers if a Docker engine has the images, else local programs. Never pulls.
    Auto,
    /// Local programs.
    Local,
    /// Containers, pulling the images that the engine lacks.
    Docker,
}

/// What a test run is given.
#[derive(Debug)]
pub struct TestRun<'a> {
    /// Which stack this is, for people.
    pub description: String,
    pub servers: &'a TestServers,
    /// For the tests' temporary files. A stack that a test leaves in it is stopped with the rest.
    pub folder: &'a Path,
}

/// Starts all three servers, calls `run`, and leaves nothing running.
pub fn with_servers<T>(
    choice: StackChoice,
    run: impl FnOnce(TestRun) -> T,
) -> Result<T, StackError> {
    let temporary = tempfile::Builder::new().prefix("ledgerproof-run-").tempdir();
    let temporary = temporary.with_path("create a folder in", &env::temp_dir())?;
    let folder = temporary.path();
    let runtime = Runtime::new().map_err(docker::failure)?;
    // Containers remove themselves when dropped, for which they need their runtime.
    let _context = runtime.enter();
    let finish = |description: String, servers: &TestServers| {
        let outcome = run(TestRun { description, servers, folder });
        stop_stacks_under(folder).map(|()| outcome)
    };
    match runtime.block_on(plan(choice))? {
        Plan::Local { why } => {
            let scratch = folder.join("servers");
            let stack = ScratchStack::at(&scratch, Duration::ZERO)?;
            let outcome = finish(format!("local programs ({why})"), stack.servers());
            drop(stack);
            files::lock(&scratch.join(REAPER_LOCK)).and(outcome)
        }
        Plan::Docker(images) => {
            let (_containers, servers) = runtime.block_on(docker::start(&images))?;
            let names: Vec<_> = images.iter().map(|image| image.name.as_str()).collect();
            finish(format!("Docker ({})", names.join(", ")), &servers)
        }
    }
}

enum Plan {
    Local { why: String },
    Docker(Vec<docker::Image>),
}

async fn plan(choice: StackChoice) -> Result<Plan, StackError> {
    Ok(match choice {
        StackChoice::Local => Plan::Local { why: "as asked".into() },
        StackChoice::Docker => Plan::Docker(docker::choose_images().await?),
        StackChoice::Auto => match docker::choose_images().await {
            Ok(images) => match images.iter().find(|image| !image.is_present) {
                Some(absent) => Plan::Local { why: format!("Docker has no {}", absent.name) },
                None => Plan::Docker(images),
            },
            Err(_) => Plan::Local { why: "no Docker engine answers".into() },
        },
    })
}

fn stop_stacks_under(folder: &Path) -> Result<(), StackError> {
    let stack = Stack::at(folder);
    if stack.exists() {
        return stack.down();
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .try_for_each(|entry| stop_stacks_under(&entry.path()))
}
