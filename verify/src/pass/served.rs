//! The last stage of a window: reading what the served tier has stored for it.

use std::{collections::BTreeMap, sync::Arc};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    lake::Link,
    served::{AnnotationTable, ServedTable},
    table::{Record, Row},
};
use ledgerproof_ingest::served::Export;

use super::{DerivedRows, Pass, PassContext, SoundWindow, drop_rewritten, unpruned};
use crate::{error::Result, observations::ObservationsByGate};

/// What a window of the served tier should hold.
pub(crate) struct ExpectedRows {
    pub(crate) range: LedgerRange,
    /// Of the sound ledgers.
    pub(crate) links: BTreeMap<LedgerSeq, Link>,
    /// Those that the bucket confirmed.
    confirmed: RangeSet,
    /// Empty unless a gate needs derived rows.
    pub(crate) sources: BTreeMap<String, DerivedRows>,
}

impl ExpectedRows {
    pub(super) fn of_headers(window: &SoundWindow) -> Self {
        let confirmed = window.ledgers.iter().filter(|ledger| ledger.is_confirmed);
        Self {
            range: window.range,
            links: window.inputs.iter().map(|it| (it.link().ledger, *it.link())).collect(),
            confirmed: confirmed.map(|ledger| ledger.rows.sequence()).collect(),
            sources: BTreeMap::new(),
        }
    }
}

/// What it holds, at one moment.
#[derive(Default)]
pub(crate) struct StoredRows {
    pub(crate) links: BTreeMap<LedgerSeq, Record>,
    pub(crate) rows: Vec<(ServedTable, Vec<Record>)>,
    pub(crate) annotations: Vec<(AnnotationTable, Vec<Record>)>,
    /// By key, of the assets that the expected rows name.
    pub(crate) asset_names: BTreeMap<String, String>,
}

pub(crate) struct ServedWindow {
    pub(crate) expected: Arc<ExpectedRows>,
    pub(crate) stored: StoredRows,
    /// Where the stored rows come from a fuller export than the one that was read.
    pub(crate) fuller: RangeSet,
    /// Where the two stores hold different ledgers, and no bucket decides between them.
    pub(crate) conflicting: RangeSet,
}

impl ServedWindow {
    fn new(expected: Arc<ExpectedRows>, stored: StoredRows) -> Self {
        let derived = expected.sources.values().flat_map(|derived| derived.rows.values().flatten());
        let export = Export::new(expected.links.values().copied(), derived);
        let mut fuller = export.fuller_links(stored.links.values());
        for (table, rows) in &stored.rows {
            fuller.extend(export.fuller_rows(*table, rows).ranges());
        }
        let has_other_hash = |link: &&Link| {
            let found = stored.links.get(&link.ledger);
            found.is_some_and(|found| found.get("hash") != link.record().get("hash"))
        };
        let other: RangeSet =
            expected.links.values().filter(has_other_hash).map(|link| link.ledger).collect();
        let conflicting = other.difference(&expected.confirmed);
        Self { expected, stored, fuller, conflicting }
    }

    /// The ledgers in which what is expected is no evidence against what is stored.
    pub(crate) fn incomparable(&self) -> RangeSet {
        self.conflicting.union(&self.fuller)
    }

    /// Has an entry for each source that was derived, even if none of `rows` is its.
    pub(crate) fn by_source<'a>(
        &'a self,
        rows: &'a [Record],
    ) -> BTreeMap<&'a str, Vec<&'a Record>> {
        let mut by_source: BTreeMap<_, Vec<_>> =
            self.expected.sources.keys().map(|name| (name.as_str(), Vec::new())).collect();
        for row in rows {
            by_source.entry(row.text("source").unwrap_or_default()).or_default().push(row);
        }
        by_source
    }
}

/// Ingest and rebuilds may be writing, so findings must show up twice, in ledgers that have not
/// been written since the survey.
pub(super) async fn check(
    pass: &Arc<Pass>,
    expected: ExpectedRows,
) -> Result<(ObservationsByGate, StoredRows)> {
    let expected = Arc::new(expected);
    let (first, stored) = check_once(pass, &expected).await?;
    if !first.has_defects() {
        return Ok((first, stored));
    }
    let (mut second, stored) = check_once(pass, &expected).await?;
    second.keep_persistent(&first);
    let rewritten = drop_rewritten(&pass.context, second.0.values_mut().collect()).await?;
    second.mark_changing(&rewritten);
    Ok((second, stored))
}

async fn check_once(
    pass: &Arc<Pass>,
    expected: &Arc<ExpectedRows>,
) -> Result<(ObservationsByGate, StoredRows)> {
    let stored = read(&pass.context, expected).await?;
    let expected = Arc::clone(expected);
    pass.on_worker(move |pass| {
        let window = ServedWindow::new(expected, stored);
        let seen = pass.each_gate(|gate, seen| gate.check_served(&pass.context, &window, seen));
        (seen, window.stored)
    })
    .await
}

async fn read(context: &PassContext, expected: &ExpectedRows) -> Result<StoredRows> {
    let state = &context.survey.served;
    let mut stored = StoredRows::default();
    let mut snapshot = context.served.store().snapshot().await?;
    if let Some(range) = expected.range.intersection(unpruned(state)) {
        let links = snapshot.links(range).await?.into_iter();
        stored.links = links.filter_map(|link| Some((link.ledger()?, link))).collect();
    }
    for &table in ServedTable::ALL {
        let rows = match expected.range.intersection(state.facts.kept(table)) {
            Some(range) => snapshot.rows(table, range).await?,
            None => Vec::new(),
        };
        stored.rows.push((table, rows));
    }
    snapshot.commit().await?;
    let audit = context.served.audit()?;
    for &table in AnnotationTable::ALL {
        stored.annotations.push((table, audit.annotations(table, expected.range).await?));
    }
    let keys = expected.sources.values().flat_map(|derived| derived.assets.keys());
    let keys: Vec<_> = keys.map(ToString::to_string).collect();
    if !keys.is_empty() {
        stored.asset_names = audit.asset_names(&keys).await?;
    }
    Ok(stored)
}
