use std::{
    fs,
    process::{Child, Command, Stdio},
};

use ledgerproof_containers::testing::eventually;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::NamedTempFile;

/// A running command, which is killed when this goes.
pub(crate) struct Process {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub(crate) struct Output {
    /// `None` if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    description: String,
}

impl Process {
    pub(crate) fn start(mut command: Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        let description = format!("{:?}", command.get_args().collect::<Vec<_>>());
        Self { child: command.spawn().unwrap(), description, stdout, stderr }
    }

    /// What it has logged so far.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits for a log line that holds `text`, and returns what follows `text` on that line.
    #[track_caller]
    pub(crate) fn wait_for_log(&mut self, text: &str) -> String {
        eventually(&format!("{} logs {text:?}", self.description), || {
            let is_running = self.is_running();
            let found = self
                .log()
                .split_once(text)
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(found.is_some() || is_running, "it ended without {text:?}:\n{}", self.log());
            found
        })
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) fn wait(mut self) -> Output {
        let status =
            eventually(&format!("{} ends", self.description), || self.child.try_wait().unwrap());
        let stdout = String::from_utf8(fs::read(&self.stdout).unwrap()).unwrap();
        let description = self.description.clone();
        Output { code: status.code(), stdout, stderr: self.log(), description }
    }

    /// Sends SIGTERM, and waits.
    pub(crate) fn terminate(self) -> Output {
        kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGTERM).unwrap();
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Output {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        let Self { description, stdout, stderr, .. } = &self;
        let stdout: String = stdout.chars().take(4_000).collect();
        assert_eq!(self.code, Some(code), "{description}\n{stderr}\n{stdout}");
        self
    }

    /// Its log holds each of these.
    #[track_caller]
    pub(crate) fn logs(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(
                self.stderr.contains(text),
                "{}: no {text:?} in\n{}",
                self.description,
                self.stderr
            );
        }
        self
    }
}
