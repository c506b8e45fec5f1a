//! Builds the tests, and with them the program that holds their servers.
//!
//! That program is not part of xtask because cargo would then build tokio, hyper and rustls
//! twice: with xtask's features, and with the workspace's.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::hypercore;
use crate::shell::cargo;

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    executable: PathBuf,
}

pub(super) struct Build {
    artifacts: Vec<Artifact>,
    /// What to add to the user's filters for them to choose packages.
    pub(super) selection: &'static [&'static str],
}

impl Build {
    pub(super) fn run(filters: &[String]) -> anyhow::Result<Self> {
        let packages = packages_in(filters);
        let selection: &[&str] =
            if packages.is_empty() { &["--workspace", hypercore::FEATURE] } else { &[] };
        let mut command = cargo(&["test", "--no-run", "--message-format=json-render-diagnostics"]);
        command.args(selection);
        if !packages.is_empty() {
            let packages = packages.into_iter().chain(["ledgerproof-containers"]);
            command.args(packages.flat_map(|package| ["--package", package]));
        }
        let output = command.stderr(Stdio::inherit()).output().context("could not run cargo")?;
        ensure!(output.status.success(), "the tests did not build");
        let messages = output.stdout.split(|&byte| byte == b'\n');
        let artifacts = messages.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        Ok(Self { artifacts, selection })
    }

    pub(super) fn test_stack(&self) -> anyhow::Result<&Path> {
        let artifact = self.find("test-stack").context("cargo did not build test-stack")?;
        Ok(&artifact.executable)
    }

    /// `None` if the filters leave its package out.
    pub(super) fn hypercore_tool(&self) -> Option<&Path> {
        self.find(hypercore::TOOL).map(|artifact| &*artifact.executable)
    }

    /// The package that the executable of this file name belongs to.
    pub(super) fn package_of(&self, executable: &str) -> Option<&str> {
        self.find(executable).map(|artifact| package_name(&artifact.package_id))
    }

    fn find(&self, executable: &str) -> Option<&Artifact> {
        self.artifacts.iter().find(|artifact| artifact.executable.ends_with(executable))
    }
}

fn packages_in(filters: &[String]) -> Vec<&str> {
    let apart = filters.windows(2).filter(|pair| pair[0] == "-p" || pair[0] == "--package");
    let joined = filters.iter().filter_map(|filter| filter.strip_prefix("--package="));
    apart.map(|pair| pair[1].as_str()).chain(joined).collect()
}

/// An id ends `folder#name@version`, or `folder#version` where the folder is the name.
fn package_name(id: &str) -> &str {
    let (url, fragment) = id.rsplit_once('#').unwrap_or((id, ""));
    let folder = url.rsplit('/').next().unwrap_or(url);
    fragment.split_once('@').map_or(folder, |(name, _version)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_a_package_id_give_its_name() {
        assert_eq!(package_name("path+file:///a/core#ledgerproof-core@0.1.0"), "ledgerproof-core");
        assert_eq!(package_name("path+file:///a/xtask#0.1.0"), "xtask");
    }

    #[test]
    fn packages_are_picked_out_of_the_filters() {
        let filters = ["name", "-p", "a", "--package=c", "--package", "b", "-p"].map(String::from);
        assert_eq!(packages_in(&filters), ["a", "b", "c"]);
    }
}
