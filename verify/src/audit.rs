//! What an auditor needs beside the findings: what was checked, by what, and how to check again.

use std::collections::BTreeMap;

use ledgerproof_core::{
    Hash, LedgerSeq, Network, RangeSet, Timestamp,
    consensus::Anchored,
    project::{SourceSettings, Watch},
    text::counted,
};
use ledgerproof_ingest::Digest;
use ledgerproof_report::AuditSection;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Audit {
    /// Of ledgerproof.
    pub version: &'static str,
    /// When the run ended.
    pub at: Timestamp,
    pub period: CheckedPeriod,
    pub anchors: Vec<AnchorAudit>,
    pub settings: SettingsAudit,
    /// Over the rows as the run read them, computed as `ledgerproof digest` does.
    pub digests: Digest,
    /// Repeats the run, given the same stores.
    pub command: String,
}

/// The ledgers that passed their hash checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CheckedPeriod {
    pub ledgers: RangeSet,
    pub first_closed_at: Option<Timestamp>,
    pub last_closed_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AnchorAudit {
    pub ledger: LedgerSeq,
    pub hash: Hash,
    /// `--trusted`, or the archive.
    pub origin: String,
    /// The validators' votes that the hash leads to. Without them it rests on its origin's word.
    pub signed: Option<Anchored>,
    /// The ledger was compared with it, and has it.
    pub holds: bool,
}

/// The stored settings that shape rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SettingsAudit {
    pub network: Option<Network>,
    pub has_lake: bool,
    pub lake_pruned_below: Option<LedgerSeq>,
    pub served_pruned_below: Option<LedgerSeq>,
    pub sources: BTreeMap<String, SourceAudit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SourceAudit {
    pub enabled: bool,
    pub version: u32,
    pub revision: u32,
    /// `None` if a newer release wrote them.
    pub settings: Option<SourceSettings>,
}

impl AuditSection for Audit {
    fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![
            ("run", format!("ledgerproof {}, at {}", self.version, self.at)),
            ("period", self.period.summary()),
        ];
        let anchors = self.anchors.iter().map(|it| {
            let outcome = if it.holds { "holds" } else { "NOT confirmed" };
            let basis = match &it.signed {
                Some(votes) => format!("signed at {votes}"),
                None => "with no votes checked".to_owned(),
            };
            format!("{}:{} from {}, {outcome}; {basis}", it.ledger, it.hash, it.origin)
        });
        lines.extend(anchors.map(|line| ("anchor", line)));
        if self.anchors.is_empty() {
            lines.push(("anchor", "none".to_owned()));
        }
        lines.extend(self.settings.lines().into_iter().map(|line| ("settings", line)));
        let digests = self.digests.tables();
        lines.extend(digests.map(|it| ("digest", format!("{} {}", it.digest, it.table))));
        lines.push(("repeat", self.command.clone()));
        lines
    }
}

impl CheckedPeriod {
    fn summary(&self) -> String {
        match self.first_closed_at.zip(self.last_closed_at) {
            Some((first, last)) => format!("ledgers {:.5}, {first} to {last}", self.ledgers),
            None => "no ledger passed its hash checks".to_owned(),
        }
    }
}

impl SettingsAudit {
    fn lines(&self) -> Vec<String> {
        let sources = self.sources.iter().map(|(name, source)| source.summary(name));
        let mut lines = vec![format!("sources {}", sources.collect::<Vec<_>>().join(", "))];
        if !self.has_lake {
            lines.push("no lake".to_owned());
        }
        let floors = [("lake", self.lake_pruned_below), ("served", self.served_pruned_below)];
        for (store, floor) in floors {
            lines.extend(floor.map(|floor| format!("{store} pruned below {floor}")));
        }
        lines
    }
}

impl SourceAudit {
    fn summary(&self, name: &str) -> String {
        let mut notes = Vec::new();
        if !self.enabled {
            notes.push("disabled".to_owned());
        }
        if let Some(settings) = &self.settings {
            match &settings.watch {
                Watch::None => {}
                Watch::All => notes.push("watches all".to_owned()),
                Watch::Assets(it) => {
                    notes.push(format!("watches {}", counted(it.len() as u64, "asset")));
                }
            }
            if !settings.accounts.is_empty() {
                let accounts = counted(settings.accounts.len() as u64, "account");
                notes.push(format!("watches {accounts}"));
            }
            let added = settings.contracts.len() as u64;
            if added > 0 {
                notes.push(counted(added, "added contract"));
            }
            if settings.declaration.is_some() {
                notes.push("declared".to_owned());
            }
        }
        let notes =
            if notes.is_empty() { String::new() } else { format!(" ({})", notes.join("; ")) };
        format!("{name} v{}{notes}", self.version)
    }
}
