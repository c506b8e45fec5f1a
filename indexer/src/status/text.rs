use std::{fmt, time::Duration};

use indicatif::HumanDuration;
use ledgerproof_core::RangeSet;
use ledgerproof_ingest::lake::LakeKeep;

use super::{LakeStatus, SourceStatus, Status};
use crate::output::{self, counted};

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let network = self.network.as_ref().map_or("none yet".into(), ToString::to_string);
        writeln!(f, "network  {network}\nstate    {}", self.summary)?;
        if let Some(holes) = self.bucket.as_ref().map(|it| it.holes).filter(|holes| *holes > 0) {
            writeln!(f, "         the bucket lacks {} below its newest", counted(holes, "ledger"))?;
        }
        if let Some((newest, closed_at)) = self.served.newest.zip(self.served.newest_closed_at) {
            let lag = Duration::from_secs(self.served.lag_seconds.unwrap_or(0).unsigned_abs());
            writeln!(
                f,
                "newest   ledger {newest}, closed {closed_at}, {} ago",
                HumanDuration(lag)
            )?;
        }
        match (&self.lake, &self.lake_error) {
            (Some(lake), _) => write!(f, "{lake}")?,
            (None, error) => writeln!(f, "lake     {}", error.as_deref().unwrap_or("none"))?,
        }
        if let Some(floor) = self.served.pruned_below {
            writeln!(f, "served   pruned below {floor}")?;
        }
        if !self.served.sources.is_empty() {
            let header = ["source", "covered", "stale", "missing"];
            writeln!(
                f,
                "\n{}",
                output::table(header, self.served.sources.iter().map(SourceStatus::row))
            )?;
        }
        if !self.exchanges.markets.is_empty() {
            write!(f, "\n{}", super::exchanges_table(&self.exchanges.markets))?;
        }
        match &self.verdict {
            Some(verdict) => {
                let outcome = if verdict.ok {
                    "The last verification passed,"
                } else {
                    "Verification has FAILED. It last ran"
                };
                write!(f, "\n{outcome} at {}.\n{verdict}", verdict.at)
            }
            None if self.lake_error.is_some() => Ok(()),
            None => write!(f, "\nNothing is verified yet: run `ledgerproof verify`."),
        }
    }
}

impl fmt::Display for LakeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stored = self.covered.union(&self.index_only);
        writeln!(f, "lake     {}: {stored:.3}", counted(stored.len(), "ledger"))?;
        if self.keep == LakeKeep::Index {
            writeln!(f, "         keeps only the index of new ledgers")?;
        }
        if !self.unindexed.is_empty() {
            writeln!(f, "         not indexed {:.5}: run `migrate`", self.unindexed)?;
        }
        let broken_links: RangeSet = self.broken_links.iter().copied().collect();
        let troubles = [
            ("index only", &self.index_only),
            ("missing", &self.missing),
            ("stale", &self.stale),
            ("broken links before", &broken_links),
        ];
        for (trouble, ledgers) in troubles.into_iter().filter(|(_, ledgers)| !ledgers.is_empty()) {
            writeln!(f, "         {trouble} {ledgers:.5}")?;
        }
        if !self.broken_parts.is_empty() {
            writeln!(f, "         broken parts {}: run `verify`", self.broken_parts.join(", "))?;
        }
        self.pruned_below.map_or(Ok(()), |floor| writeln!(f, "         pruned below {floor}"))
    }
}

impl SourceStatus {
    fn row(&self) -> [String; 4] {
        let name = format!("{}{}", self.name, if self.enabled { "" } else { " (disabled)" });
        [
            name,
            format!("{:.2}", self.covered),
            format!("{:.2}", self.stale),
            format!("{:.2}", self.missing),
        ]
    }
}
