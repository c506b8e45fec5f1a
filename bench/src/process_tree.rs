//! The CPU time of a running server, from Linux's `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// `/proc` counts in hundredths of a second.
const TICK_MS: f64 = 10.0;

/// Of a process and all its descendants, those that have ended too.
pub(crate) fn cpu_ms(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("no process name")?;
    // User and system time, first its own and then its ended children's.
    let ticks = fields.split_whitespace().skip(11).take(4).map(str::parse::<f64>);
    let mut spent = ticks.sum::<Result<f64, _>>()? * TICK_MS;
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let children = fs::read_to_string(thread?.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace() {
            // It may have ended since it was listed.
            spent += cpu_ms(child.parse()?).unwrap_or_default();
        }
    }
    Ok(spent)
}
