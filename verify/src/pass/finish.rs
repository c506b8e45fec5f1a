//! The checks that are about the whole served tier, and so follow the last window.

use std::collections::BTreeSet;

use ledgerproof_core::{
    ClassicAsset, LedgerRange, LedgerSeq, RangeSet,
    table::{Record, Row},
};

use ledgerproof_ingest::served::window_tables;

use super::{
    Pass,
    derive::Deriver,
    survey::{kept_by, unpruned},
};
use crate::{
    Fault, Finding, Gate, Store,
    error::Result,
    gates::{coverage, parity},
    rows::Table,
    tally::Seen,
};

impl Pass {
    /// Coverage, rows outside all windows, and the registry.
    pub(super) async fn check_bookkeeping(&self, derivers: &mut [Deriver]) -> Result<Seen> {
        let (mut seen, state) = (Seen::default(), &self.survey.served);
        let unwritable = state.enabled().filter(|(name, _)| {
            let outdated = self.survey.outdated.iter().map(String::as_str);
            !derivers.iter().map(Deriver::name).chain(outdated).any(|known| known == *name)
        });
        seen.find(Gate::Parity, unwritable.map(|(name, _)| parity::no_writer(name)));
        if !self.options.runs(Gate::Reconcile) {
            return Ok(seen);
        }
        seen.read_tables(Gate::Reconcile, [Table::COVERAGE, Table::CONTRACTS, Table::ASSETS]);
        if let Some(range) = self.options.range.intersection(unpruned(state)) {
            seen.find(Gate::Reconcile, coverage::check(state, &self.survey.log, range));
            seen.find(Gate::Reconcile, self.strays(range).await?);
        }
        if !seen.findings.is_empty() {
            self.drop_moved(&mut seen).await?;
        }
        for (deriver, source) in derivers.iter_mut().zip(&self.survey.sources) {
            seen.find(Gate::Reconcile, self.compare_contracts(deriver, &source.contracts));
        }
        for source in self.served.audit()?.unknown_contract_sources().await? {
            let finding = Table::CONTRACTS.finding(Fault::Phantom, "there is no such source");
            seen.find(Gate::Reconcile, [finding.of_source(&source)]);
        }
        Ok(seen)
    }

    /// Each name in `assets` derives its key. `reported` are the rows that have findings already.
    pub(super) async fn check_dictionary(&self, reported: &BTreeSet<String>) -> Result<Seen> {
        let (mut seen, mut after) = (Seen::default(), None);
        loop {
            let page = self.served.audit()?.assets_after(after.as_deref()).await?;
            let Some((last, _)) = page.last() else { return Ok(seen) };
            after = Some(last.clone());
            for (key, name) in page {
                let asset = name.parse::<ClassicAsset>().ok().filter(|it| it.to_string() == name);
                let derived = asset.map(|it| it.contract_id(&self.reader.network).to_string());
                let row = format!("asset={key}");
                if derived.as_ref() != Some(&key) && !reported.contains(&row) {
                    let what = "the name does not derive the asset's key";
                    let finding = Table::ASSETS.finding(Fault::Phantom, what).in_row(row);
                    seen.find(Gate::Reconcile, [finding.column("asset", derived, key)]);
                }
            }
        }
    }

    /// Drops findings about ledgers that were written, made stale or pruned since the survey.
    pub(super) async fn drop_moved(&self, seen: &mut Seen) -> Result<()> {
        let now = self.served.state().await?;
        let log = self.served.audit()?.logged(self.survey.log.position).await?;
        let moved = |source: Option<&String>| {
            let kept = source.map_or(unpruned(&now), |it| kept_by(&now, it));
            let pruned = RangeSet::from(LedgerRange::ALL).difference(&kept.into());
            let written =
                log.touched.iter().filter(|(name, _)| source.is_none_or(|it| it == *name));
            let written: RangeSet = written.flat_map(|(_, ledgers)| ledgers.ranges()).collect();
            let staled = source.map(|it| now.stale(it).intersection(&self.survey.served.fresh(it)));
            written.union(&staled.unwrap_or_default()).union(&pruned)
        };
        let mut dropped = RangeSet::new();
        for (gate, finding) in std::mem::take(&mut seen.findings) {
            let Some(ledgers) = finding.ledgers() else {
                seen.findings.push((gate, finding));
                continue;
            };
            let moved = moved(finding.source.as_ref()).within(ledgers);
            let rest = RangeSet::from(ledgers).difference(&moved);
            seen.find(gate, rest.ranges().map(|range| finding.clone().in_ledgers(range)));
            dropped.extend(moved.ranges());
        }
        seen.set_aside(&dropped);
        Ok(())
    }

    /// Rows in ledgers that no window reads, because nothing is said to be there.
    async fn strays(&self, range: LedgerRange) -> Result<Vec<Finding>> {
        let (survey, range) = (&self.survey, RangeSet::from(range));
        let logged = survey.log.touched.values().flat_map(RangeSet::ranges).collect();
        let range = range.difference(&survey.served.covered_by_any());
        let unwritten = range.difference(&logged);
        let covered = survey.log.covered.values().flat_map(RangeSet::ranges).collect();
        let unread = range.difference(&survey.stored_ledgers().union(&covered));
        let mut findings = Vec::new();
        for table in window_tables().map(Some).chain([None]) {
            let ledgers = if table.is_some() { &unread } else { &unwritten };
            for stray in self.served.audit()?.strays(table, ledgers).await? {
                let what = "rows are stored for ledgers that no source covers";
                let finding = Finding::new(
                    Store::Served,
                    table.unwrap_or(Table::LINKS.name),
                    Fault::Phantom,
                    what,
                );
                let finding = finding.in_ledgers(stray.ledgers).column("rows", 0, stray.rows);
                findings.push(Finding { source: stray.source, ..finding });
            }
        }
        Ok(findings)
    }

    fn compare_contracts(&self, deriver: &mut Deriver, stored: &[Record]) -> Vec<Finding> {
        deriver.believe_before(LedgerSeq(u32::MAX));
        let expected = deriver.projector.contract_rows(&deriver.registry);
        let expected: Vec<_> = expected.iter().map(Row::record).collect();
        let mut findings =
            Table::CONTRACTS.compare(&expected, stored, "the registry, derived afresh");
        findings.retain(|it| it.ledger.is_none_or(|ledger| self.options.range.contains(ledger)));
        findings
    }
}
