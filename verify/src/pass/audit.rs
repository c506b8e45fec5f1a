//! Gathers what a report says of its own run.

use ledgerproof_core::{Hash, RangeSet, served::ServedTable, table::Record};
use ledgerproof_ingest::{Digest, TableHasher, served::ServedState};

use super::{Pass, walk::Walk};
use crate::{
    Gate,
    report::{Anchor, Audit, Period, Settings, SourceAudit},
    tally::quoted,
    verdict::now,
};

/// The digests of what has been read so far. Windows must be added in order.
pub(super) struct Digests {
    lake: TableHasher,
    links: TableHasher,
    tables: Vec<TableHasher>,
}

impl Default for Digests {
    fn default() -> Self {
        let tables = ServedTable::ALL.iter().map(|it| TableHasher::new(it.name())).collect();
        Self { lake: TableHasher::new("lake"), links: TableHasher::new("ledgers"), tables }
    }
}

impl Digests {
    pub(super) fn add_lake(&mut self, ledgers: &[(Hash, Hash)]) {
        for &(computed, stored) in ledgers {
            self.lake.add_ledger(computed, stored);
        }
    }

    pub(super) fn add_served(
        &mut self,
        state: &ServedState,
        links: &[Record],
        rows: &[(ServedTable, Vec<Record>)],
    ) {
        let is_disabled = |source: &str| state.sources.get(source).is_some_and(|it| !it.enabled);
        self.links.add_records(links, |_| true);
        for (hasher, (_, rows)) in self.tables.iter_mut().zip(rows) {
            hasher.add_records(rows, |row| !row.text("source").is_some_and(is_disabled));
        }
    }
}

impl Pass {
    pub(super) fn audit(&self, walk: &mut Walk) -> Audit {
        let Digests { lake, links, tables } = std::mem::take(&mut walk.digests);
        let served = [links].into_iter().chain(tables).filter(|_| self.reads_served());
        let digests = Digest {
            lake: self.lake.as_ref().map(|_| lake.finish()),
            served: served.map(TableHasher::finish).collect(),
        };
        Audit {
            version: env!("CARGO_PKG_VERSION"),
            at: now(),
            period: Period {
                ledgers: walk.sound.clone(),
                first_closed_at: walk.first_closed_at,
                last_closed_at: walk.last_link.map(|(link, _)| link.closed_at),
            },
            anchors: self.anchors_shown(&self.used_anchors(walk)),
            settings: self.settings(),
            digests,
            command: self.command(),
        }
    }

    /// Of an archive's hashes, the newest in each run, which vouches for the others.
    fn anchors_shown(&self, used: &RangeSet) -> Vec<Anchor> {
        let anchor =
            |ledger, hash, origin| Anchor { ledger, hash, origin, holds: used.contains(ledger) };
        let trusted = self.options.trusted.iter();
        let mut anchors: Vec<_> =
            trusted.map(|it| anchor(it.ledger, it.hash, "--trusted".to_owned())).collect();
        if let Some(archive) = &self.options.history_archive {
            anchors.extend(self.archived.ranges().filter_map(|run| {
                let hash = *self.anchors.get(&run.last())?.last()?;
                Some(anchor(run.last(), hash, archive.to_string()))
            }));
        }
        anchors
    }

    fn settings(&self) -> Settings {
        let sources = self.survey.served.sources.iter().map(|(name, it)| {
            let source = SourceAudit {
                enabled: it.enabled,
                version: it.version,
                revision: it.revision,
                settings: it.settings.clone(),
            };
            (name.clone(), source)
        });
        Settings {
            network: self.survey.network().cloned(),
            has_lake: self.lake.is_some(),
            lake_pruned_below: self.survey.lake_facts.floor,
            served_pruned_below: self.survey.served.facts.floor,
            sources: sources.collect(),
        }
    }

    /// An open range is closed where that asks for the same ledgers, since the stores may grow.
    fn command(&self) -> String {
        let options = &self.options;
        let mut words = vec!["ledgerproof verify".to_owned()];
        words.extend(self.bucket.as_ref().map(|bucket| quoted(bucket.name())));
        words.extend(self.lake.is_none().then(|| "--lake none".to_owned()));
        let stored = self.survey.stored_ledgers().within(options.range);
        let unbroken = stored.span().filter(|span| span.len() == stored.len());
        if let Some(range) = self.named_ledgers(&stored).or(unbroken) {
            words.push(format!("--from {} --to {}", range.first(), range.last()));
        }
        if !options.gates.is_empty() {
            let gates: Vec<_> = options.gates.iter().copied().map(Gate::name).collect();
            words.push(format!("--gate {}", gates.join(",")));
        }
        words.extend(options.strict.then(|| "--strict".to_owned()));
        words.extend(options.incremental.then(|| "--incremental".to_owned()));
        words.extend(
            options.trusted.iter().map(|it| format!("--trusted {}:{}", it.ledger, it.hash)),
        );
        let archive = options.history_archive.as_ref().map(ToString::to_string);
        words.extend(archive.map(|it| format!("--history-archive {}", quoted(&it))));
        words.join(" ")
    }
}
