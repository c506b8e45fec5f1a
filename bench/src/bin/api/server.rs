//! The real server, and how long it takes to answer.

use std::{
    fmt,
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use ledgerproof_containers::{Service, Stack};
use ledgerproof_services::http;
use serde::Serialize;

const TARGET_P95: Duration = Duration::from_millis(20);

pub(crate) struct Server {
    process: Child,
    http: reqwest::Client,
    url: String,
}

#[derive(Serialize)]
pub(crate) struct Latency {
    p50_ms: f64,
    p95_ms: f64,
    p99_ms: f64,
    requests_per_second: f64,
    pub(crate) meets_target: bool,
}

/// A stack that goes when this does.
pub(crate) struct Throwaway(tempfile::TempDir);

impl Throwaway {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    /// The URL that was given, or else that of a server which this starts.
    pub(crate) fn unless(&self, given: Option<&str>) -> Result<String> {
        match given {
            Some(url) => Ok(url.to_owned()),
            None => Stack::at(self.0.path()).up(&[Service::Served])?.served.context("no server"),
        }
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        _ = Stack::at(self.0.path()).down();
    }
}

impl Server {
    pub(crate) fn start(served: &str) -> Result<Self> {
        let http = http::client(&"http://127.0.0.1".parse()?).build()?;
        let process = Command::new(std::env::current_exe()?.with_file_name("ledgerproof"))
            .args(["serve", "--lake", "none", "--listen", "127.0.0.1:0"])
            .env_clear()
            .env("LEDGERPROOF_SERVED", served)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut started = Self { process, http, url: String::new() };
        let mut log = BufReader::new(started.process.stderr.take().context("no log")?);
        let mut line = String::new();
        log.read_line(&mut line)?;
        let (_, url) = line.trim().split_once("serving on ").with_context(|| line.clone())?;
        url.clone_into(&mut started.url);
        std::thread::spawn(move || io::copy(&mut log, &mut io::stderr()));
        Ok(started)
    }

    pub(crate) async fn get(&self, path: &str) -> Result<reqwest::Response> {
        Ok(self.http.get(format!("{}{path}", self.url)).send().await?.error_for_status()?)
    }

    /// As [`Self::time`], once the connections are open and each has prepared its statements.
    pub(crate) async fn measure(
        &self,
        paths: &[String],
        clients: u16,
        requests: u16,
    ) -> Result<Latency> {
        self.time(paths, clients, 3).await?;
        self.time(paths, clients, requests).await
    }

    /// Each client sends its next request as soon as it has read the last reply.
    pub(crate) async fn time(
        &self,
        paths: &[String],
        clients: u16,
        requests: u16,
    ) -> Result<Latency> {
        let client = async |index: u16| {
            let own = paths.iter().cycle().skip(usize::from(index) * usize::from(requests));
            let mut times = Vec::new();
            for path in own.take(requests.into()) {
                let start = Instant::now();
                self.get(path).await?.bytes().await?;
                times.push(start.elapsed());
            }
            anyhow::Ok(times)
        };
        let start = Instant::now();
        let times = try_join_all((0..clients).map(client)).await?;
        Ok(Latency::new(times.concat(), start.elapsed()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl Latency {
    fn new(mut times: Vec<Duration>, elapsed: Duration) -> Self {
        times.sort();
        let percentile = |rank: usize| times[(times.len() * rank).div_ceil(100) - 1];
        let millis = |rank| percentile(rank).as_secs_f64() * 1e3;
        let requests = f64::from(u32::try_from(times.len()).unwrap_or(u32::MAX));
        Self {
            p50_ms: millis(50),
            p95_ms: millis(95),
            p99_ms: millis(99),
            requests_per_second: requests / elapsed.as_secs_f64(),
            meets_target: percentile(95) < TARGET_P95,
        }
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { p50_ms, p95_ms, p99_ms, requests_per_second: rate, .. } = self;
        write!(f, "{p50_ms:7.1} {p95_ms:7.1} {p99_ms:7.1} {rate:11.0}")
    }
}
