//! How long each store keeps its ledgers.

use std::str::FromStr;

use clap::Args;
use ledgerproof_ingest::{Retention, lake::LakeKeep};
use serde::Deserialize;

use super::Config;
use crate::ledgers::{DAY_MILLIS, When};

const UNITS: &str = "d is days, w weeks, mo months and y years";

/// A date, or an age of a day or more. Pruning goes by whole days, so a shorter age is a mistake.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "When")]
pub(crate) struct Keep(When);

impl TryFrom<When> for Keep {
    type Error = String;

    fn try_from(when: When) -> Result<Self, String> {
        match when {
            When::Age(..DAY_MILLIS) => Err(format!(
                "that is less than a day, the least that can be kept. m is minutes; {UNITS}"
            )),
            _ => Ok(Self(when)),
        }
    }
}

impl FromStr for Keep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.parse::<LakeKeep>().is_ok() {
            return Err(format!("expected a date or an age; did you mean --lake-keep {text}?"));
        }
        text.parse::<When>().map_err(|why| format!("{why}; {UNITS}"))?.try_into()
    }
}

#[derive(Args)]
pub(crate) struct RetentionFlags {
    /// Keep whole ledgers from this date, or for this long (30d, 8w, 6mo, 1y), and only the index of the rest
    #[arg(long, value_name = "WHEN", env = "LEDGERPROOF_KEEP_LAKE")]
    keep_lake: Option<Keep>,

    /// Keep the served tier from this date, or for this long, and prune the rest
    #[arg(long, value_name = "WHEN", env = "LEDGERPROOF_KEEP_SERVED")]
    keep_served: Option<Keep>,
}

impl RetentionFlags {
    pub(crate) fn now(&self, file: &Config) -> Retention {
        let start = |Keep(when)| When::start(when);
        Retention {
            lake: self.keep_lake.or(file.keep_lake).map(start),
            served: self.keep_served.or(file.keep_served).map(start),
        }
    }
}
