//! Gathers what a report says about its own run.

use ledgerproof_core::{Hash, RangeSet, lake::LedgerRow};
use ledgerproof_ingest::archive::Archive;
use ledgerproof_ingest::{Digest, TableHasher, WindowHasher, lake::IndexSum, served::ServedState};

use super::{PassContext, served::StoredRows};
use crate::{
    Gate,
    audit::{AnchorAudit, Audit, CheckedPeriod, SettingsAudit, SourceAudit},
    check::Need,
    remedy::{range_flags, shell_quote},
    verdict::now,
};

/// The digests of what has been read so far. Windows must be added in order.
pub(super) struct Digests {
    lake: TableHasher,
    index: TableHasher,
    served: WindowHasher,
}

impl Default for Digests {
    fn default() -> Self {
        Self {
            lake: TableHasher::lake(),
            index: TableHasher::index(),
            served: WindowHasher::default(),
        }
    }
}

impl Digests {
    pub(super) fn add_lake(&mut self, ledgers: &[(Hash, Hash)]) {
        for &(computed, stored) in ledgers {
            self.lake.add_ledger(computed, stored);
        }
    }

    pub(super) fn add_index(&mut self, ledgers: Vec<(LedgerRow, [IndexSum; 2])>) {
        for (head, sums) in ledgers {
            self.index.add_indexed(head, sums);
        }
    }

    pub(super) fn add_served(&mut self, state: &ServedState, stored: StoredRows) {
        self.served.add_links(&stored.links.into_values().collect::<Vec<_>>());
        for (table, rows) in &stored.rows {
            self.served.add_rows(*table, rows, state);
        }
    }
}

pub(super) fn describe(
    context: &PassContext,
    period: CheckedPeriod,
    digests: Digests,
    confirmed_anchors: &RangeSet,
) -> Audit {
    let digests = Digest {
        lake: context.lake.is_some().then(|| digests.lake.finish()),
        index: (context.lake.is_some() && context.needs(Need::Index))
            .then(|| digests.index.finish()),
        served: if context.needs(Need::ServedRows) { digests.served.finish() } else { Vec::new() },
    };
    Audit {
        version: env!("CARGO_PKG_VERSION"),
        at: now(),
        period,
        anchors: anchors(context, confirmed_anchors),
        settings: settings(context),
        digests,
        command: command(context),
    }
}

/// Of an archive's hashes only the newest in each run is shown, since it implies the others.
fn anchors(context: &PassContext, confirmed: &RangeSet) -> Vec<AnchorAudit> {
    let anchor = |ledger, hash, origin| AnchorAudit {
        ledger,
        hash,
        origin,
        signed: None,
        holds: confirmed.contains(ledger),
    };
    let trusted = context.options.trusted.iter();
    let mut anchors: Vec<_> =
        trusted.map(|it| anchor(it.ledger, it.hash, "--trusted".to_owned())).collect();
    if let Some(archive) = &context.options.history_archive {
        anchors.extend(context.anchors.archived.ranges().filter_map(|run| {
            let hash = *context.anchors.given_for(run.last()).last()?;
            let signed = context.anchors.published.votes_for(run.last()).cloned();
            Some(AnchorAudit { signed, ..anchor(run.last(), hash, archive.to_string()) })
        }));
    }
    anchors
}

fn settings(context: &PassContext) -> SettingsAudit {
    let survey = &context.survey;
    let sources = survey.served.sources.iter().map(|(name, it)| {
        let source = SourceAudit {
            enabled: it.enabled,
            version: it.version,
            revision: it.revision,
            settings: it.settings.clone(),
        };
        (name.clone(), source)
    });
    SettingsAudit {
        network: survey.network().cloned(),
        has_lake: context.lake.is_some(),
        lake_pruned_below: survey.lake_facts.floor,
        served_pruned_below: survey.served.facts.floor,
        sources: sources.collect(),
    }
}

/// An open range is closed where that asks for the same ledgers, since the stores may grow.
fn command(context: &PassContext) -> String {
    let options = &context.options;
    let mut words = vec!["ledgerproof verify".to_owned()];
    words.extend(context.bucket.as_ref().map(|bucket| shell_quote(bucket.name())));
    if context.lake.is_none() {
        words.push("--lake none".to_owned());
    }
    let stored = context.survey.stored_ledgers().within(options.range);
    let unbroken = stored.span().filter(|span| span.len() == stored.len());
    words.extend(context.named_ledgers(&stored).or(unbroken).map(range_flags));
    if !options.gates.is_empty() {
        let gates: Vec<_> = options.gates.iter().copied().map(Gate::name).collect();
        words.push(format!("--gate {}", gates.join(",")));
    }
    if options.strict {
        words.push("--strict".to_owned());
    }
    if options.incremental {
        words.push("--incremental".to_owned());
    }
    words.extend(options.trusted.iter().map(|it| format!("--trusted {}:{}", it.ledger, it.hash)));
    let archives = options.history_archive.iter().flat_map(Archive::names);
    words.extend(archives.map(|name| format!("--history-archive {}", shell_quote(name))));
    words.extend(
        options.validators.iter().map(|it| format!("--validators {}", shell_quote(&it.name))),
    );
    words.join(" ")
}
