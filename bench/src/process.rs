//! Runs the `ledgerproof` binary, and measures what it alone took.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Stdio,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use nix::sys::{
    resource::{Usage, UsageWho, getrusage},
    time::TimeValLike,
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::samples::float;

/// The system only sums up a process's children, so each run gets a parent of its own: this
/// program again, with this flag.
const METER_FLAG: &str = "--meter";

#[derive(Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) seconds: f64,
    pub(crate) cpu_ms: f64,
    pub(crate) peak_mib: f64,
}

impl Cost {
    pub(crate) fn rate(&self, ledgers: u32) -> f64 {
        f64::from(ledgers) / self.seconds
    }
}

pub(crate) fn cpu_ms(usage: &Usage) -> f64 {
    float((usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs()) / 1e3
}

/// `None` unless this process was started by [`Run::measure`]. Every `main` that uses that asks first.
pub(crate) fn act_as_meter() -> Option<Result<()>> {
    let arguments: Vec<OsString> = env::args_os().collect();
    let [_, flag, program, arguments @ ..] = &arguments[..] else { return None };
    (flag == METER_FLAG).then(|| meter(program, arguments))
}

/// Runs a program with its output discarded, and prints its [`Cost`].
fn meter(program: &OsStr, arguments: &[OsString]) -> Result<()> {
    let start = Instant::now();
    let status = std::process::Command::new(program).args(arguments).stdout(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    let seconds = start.elapsed().as_secs_f64();
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    ensure!(status.success(), "{status}");
    let peak_mib = float(usage.max_rss().unsigned_abs()) / 1024.0;
    println!("{}", serde_json::to_string(&Cost { seconds, cpu_ms: cpu_ms(&usage), peak_mib })?);
    Ok(())
}

/// Runs one of the benchmarks beside this one, and reads what it prints with `--json`.
pub(crate) async fn sibling(name: &str) -> Result<serde_json::Value> {
    let mut command = Command::new(env::current_exe()?.with_file_name(format!("bench-{name}")));
    let output = command.arg("--json").stderr(Stdio::inherit()).kill_on_drop(true).output().await?;
    // It exits with 1 for a missed target too.
    serde_json::from_slice(&output.stdout).with_context(|| format!("{name}: {}", output.status))
}

/// One command line.
pub(crate) struct Run {
    words: Vec<OsString>,
    folder: PathBuf,
}

impl Run {
    /// `words` are split at spaces. `folder` must hold no settings file.
    pub(crate) fn new(folder: &Path, words: &str) -> Result<Self> {
        let binary = env::current_exe()?.with_file_name("ledgerproof");
        Ok(Self::of(binary, folder).words(words))
    }

    pub(crate) fn of(program: impl AsRef<OsStr>, folder: &Path) -> Self {
        Self { words: Vec::new(), folder: folder.into() }.arg(program)
    }

    pub(crate) fn words(mut self, words: &str) -> Self {
        self.words.extend(words.split_whitespace().map(Into::into));
        self
    }

    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.words.push(argument.as_ref().into());
        self
    }

    /// Confines it to some cores, as `taskset` lists them.
    pub(crate) fn on_cores(mut self, cores: &str) -> Self {
        self.words.splice(..0, ["taskset", "--cpu-list", cores].map(Into::into));
        self
    }

    pub(crate) async fn measure(self) -> Result<Cost> {
        let mut meter = self.command(env::current_exe()?);
        let output = meter.arg(METER_FLAG).args(&self.words).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// The process ends when the result is dropped.
    pub(crate) fn spawn_with_log(self) -> Result<Child> {
        let (program, arguments) = self.words.split_first().context("no program")?;
        let mut command = self.command(program);
        Ok(command.args(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?)
    }

    /// Starts a `serve` command, and gives the process and its URL.
    pub(crate) async fn serve(self) -> Result<(Child, String)> {
        let mut server = self.spawn_with_log()?;
        let mut log = BufReader::new(server.stderr.as_mut().context("no log")?).lines();
        let line = log.next_line().await?.unwrap_or_default();
        let (_, url) = line.split_once("serving on ").with_context(|| line.clone())?;
        Ok((server, url.trim().to_owned()))
    }

    /// None of the user's settings or credentials reach it.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", &self.folder).env("AWS_EC2_METADATA_DISABLED", "true");
        command.current_dir(&self.folder).kill_on_drop(true);
        command
    }
}
