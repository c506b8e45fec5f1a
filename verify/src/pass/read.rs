//! The first stage of a window, which needs nothing from the windows before it: reading the lake
//! and the bucket, and the gates that judge the lake.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;
use ledgerproof_core::{
    Hash, LedgerSeq, RangeSet,
    lake::LakeTable,
    project::{LedgerInput, Needs},
};
use ledgerproof_ingest::{
    lake::Contents,
    reader::{LedgerReader, UncheckedMeta},
};

use super::{
    Pass,
    ledger::{Basis, Found},
    windows::{Purpose, Window},
};
use crate::{
    Finding, Gate, Store,
    error::Result,
    gates::{chain, parity},
    tally::Seen,
};

pub(super) struct Read {
    pub(super) window: Window,
    pub(super) seen: Seen,
    /// Ascending. A ledger that neither the lake nor the bucket has sound is left out.
    pub(super) bases: Vec<Basis>,
    /// What the lake path gives sources for the lake's sound ledgers, the narrowest needs first.
    pub(super) lake_inputs: Vec<(Needs, Vec<LedgerInput>)>,
    /// Of each ledger in the lake, ascending: the digest of its rows, and the stored one.
    pub(super) digests: Vec<(Hash, Hash)>,
}

impl Pass {
    /// A repair or a retention run may be passing through, so findings must show up twice.
    pub(super) async fn read(self: Arc<Self>, window: Window) -> Result<Read> {
        let first = self.read_once(window).await?;
        if first.seen.findings.is_empty() {
            return Ok(first);
        }
        let Read { window, seen: earlier, .. } = first;
        let mut second = self.read_once(self.with_index(window).await?).await?;
        second.seen.keep_persistent(&earlier);
        Ok(second)
    }

    async fn read_once(self: &Arc<Self>, window: Window) -> Result<Read> {
        let (contents, links, mut metas) =
            futures::try_join!(self.contents(&window), self.links(&window), self.metas(&window))?;
        let mut seen = Seen::default();
        let disputed: RangeSet = links.iter().filter_map(Finding::ledgers).collect();
        let unreadable: RangeSet = contents.unreadable.iter().map(|it| it.ledger).collect();
        let mut stored: BTreeMap<_, _> =
            contents.ledgers.into_iter().map(|rows| (rows.sequence(), rows)).collect();
        let leftovers = contents.leftovers.iter().filter(|it| stored.contains_key(&it.ledger));
        seen.find(Gate::Chain, leftovers.map(chain::leftover));
        seen.find(Gate::Chain, contents.unreadable.iter().map(chain::unreadable));
        seen.find(Gate::Chain, links.into_iter().filter(|link| self.reports_link(&window, link)));

        let present: BTreeSet<_> =
            stored.keys().chain(metas.keys()).copied().chain(unreadable.ledgers()).collect();
        let checks = present.into_iter().map(|ledger| {
            let is_unreadable = unreadable.contains(ledger);
            let found = Found {
                ledger,
                stored: stored.remove(&ledger).filter(|_| !is_unreadable),
                is_unreadable,
                is_disputed: disputed.contains(ledger),
                indexed: window.index.as_deref().map(|index| indexed(index, ledger)),
                meta: metas.remove(&ledger),
            };
            let pass = Arc::clone(self);
            self.workers.run(move || {
                let digest = found.stored.as_ref().map(|it| (it.digest(), it.head.digest));
                (pass.check_ledger(found), digest)
            })
        });
        let (mut bases, mut digests) = (Vec::new(), Vec::new());
        for ((of_ledger, basis), digest) in try_join_all(checks).await? {
            seen.add(of_ledger);
            bases.extend(basis);
            digests.extend(digest);
        }
        let lake_inputs = self.check_inputs(&window, &mut bases, &mut seen).await?;
        Ok(Read { window, seen, bases, lake_inputs, digests })
    }

    async fn contents(&self, window: &Window) -> Result<Contents> {
        match self.lake.as_ref().filter(|_| window.in_lake) {
            Some(lake) => Ok(lake.read_unchecked(window.range).await?),
            None => Ok(Contents::default()),
        }
    }

    /// The bucket is read for `census`, and for what the lake cannot supply.
    async fn metas(&self, window: &Window) -> Result<BTreeMap<LedgerSeq, UncheckedMeta>> {
        let is_compared = window.purpose == Purpose::Checked && self.options.runs(Gate::Census);
        match self.bucket.as_ref().filter(|_| is_compared || !window.in_lake) {
            Some(bucket) => Ok(bucket.read(window.range).await?),
            None => Ok(BTreeMap::new()),
        }
    }

    /// The broken links in the window and at its two ends.
    async fn links(&self, window: &Window) -> Result<Vec<Finding>> {
        let Some(lake) = self.lake.as_ref().filter(|_| window.in_lake) else { return Ok(vec![]) };
        let heads = lake.store().heads(window.range.with_neighbours()).await?;
        let heads = heads.into_iter().filter_map(|head| head.row.ok());
        let links: Vec<_> =
            heads.filter_map(|head| chain::proven_link(&head, &self.reader.limits)).collect();
        let pairs = links.iter().zip(links.iter().skip(1));
        Ok(pairs
            .filter_map(|(earlier, later)| chain::check_link(earlier, later, Store::Lake))
            .collect())
    }

    /// Two windows see the link between them, and the later one reports it.
    fn reports_link(&self, window: &Window, link: &Finding) -> bool {
        link.through.is_some_and(|later| window.range.contains(later) || !self.work.contains(later))
    }

    /// Holds the lake path's input to the live path's, and lets go of the rows.
    async fn check_inputs(
        &self,
        window: &Window,
        bases: &mut [Basis],
        seen: &mut Seen,
    ) -> Result<Vec<(Needs, Vec<LedgerInput>)>> {
        let sound: Vec<_> = bases.iter_mut().filter_map(|basis| basis.lake_rows.take()).collect();
        let is_due = self.options.runs(Gate::Parity)
            && window.purpose == Purpose::Checked
            && self.has_two_paths()
            && !sound.is_empty();
        let Some(lake) = self.lake.as_ref().filter(|_| is_due) else { return Ok(Vec::new()) };
        let reader = LedgerReader::new(Some(lake.clone()), self.workers.clone()).accepting_stale();
        let read = reader.read(window.range).await?;
        let needs = self.needs;
        for ledger in &sound {
            seen.check_ledger(Gate::Parity, ledger.sequence());
        }
        seen.read_tables(Gate::Parity, LakeTable::CHILDREN);
        let compare = move || {
            let (equal, findings) = parity::compare_inputs(&sound, read.inputs(needs), needs);
            (vec![(needs, equal)], findings)
        };
        let (inputs, findings) = self.workers.run(compare).await?;
        seen.find(Gate::Parity, findings);
        Ok(inputs)
    }
}

fn indexed(index: &[(LedgerSeq, u64)], ledger: LedgerSeq) -> BTreeSet<u64> {
    let from = index.partition_point(|(of, _)| *of < ledger);
    index.iter().skip(from).take_while(|(of, _)| *of == ledger).map(|(_, prefix)| *prefix).collect()
}
