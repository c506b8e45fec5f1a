//! The run's servers, held by a process that removes them when its input closes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::shell;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum StackChoice {
    /// Containers if a Docker engine has the images, else local programs
    Auto,
    /// Local programs
    Local,
    /// Containers, pulling the images that the engine lacks
    Docker,
}

#[derive(Deserialize)]
struct Announcement {
    description: String,
    variables: BTreeMap<String, String>,
}

pub(super) struct RunningStack {
    holder: Child,
    announcement: Announcement,
}

impl RunningStack {
    pub(super) fn start(test_stack: &Path, choice: StackChoice) -> anyhow::Result<Self> {
        let choice = match choice {
            StackChoice::Auto => "auto",
            StackChoice::Local => "local",
            StackChoice::Docker => "docker",
        };
        let mut holder = shell::command(test_stack, &[choice])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Out of Ctrl-C's reach, so that it lives to clean up.
            .process_group(0)
            .spawn()
            .context("could not run test-stack")?;
        let mut line = String::new();
        BufReader::new(holder.stdout.take().context("no pipe")?).read_line(&mut line)?;
        ensure!(!line.is_empty(), "the servers did not start ({})", holder.wait()?);
        Ok(Self { holder, announcement: serde_json::from_str(&line)? })
    }

    pub(super) fn description(&self) -> &str {
        &self.announcement.description
    }

    pub(super) fn variables(&self) -> &BTreeMap<String, String> {
        &self.announcement.variables
    }

    /// Returns once the servers are gone.
    pub(super) fn stop(mut self) -> anyhow::Result<()> {
        // Waiting closes the holder's input first.
        ensure!(self.holder.wait()?.success(), "the servers could not be stopped");
        Ok(())
    }
}
