//! Drives the windows through their stages.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
    pin::pin,
    sync::Arc,
};

use futures::{FutureExt, TryStreamExt, future::try_join_all};
use ledgerproof_core::{Hash, LedgerSeq, RangeSet, Timestamp, lake::Link, served::ServedTable};

use super::{
    Pass,
    audit::Digests,
    derive::{Decoding, Deriver, Given},
    ledger::Basis,
    read::Read,
    served::Expected,
    windows::Purpose,
};
use crate::{
    Audit, Finding, Gate, OnProgress, Progress, Store, Unchecked,
    error::Result,
    gates::chain,
    rows::Table,
    tally::{Seen, Tally},
    wasm::{Exposure, Timelines},
};

/// A window takes about 100 MB while it is checked.
const MAX_WINDOWS_AHEAD: usize = 8;

pub(crate) struct Outcome {
    pub(crate) tally: Tally,
    /// The ledgers that the pass read.
    pub(crate) work: RangeSet,
    pub(crate) unchecked: Vec<Unchecked>,
    pub(crate) audit: Audit,
    /// By source.
    pub(crate) decoding: BTreeMap<String, Decoding>,
    /// The ledgers that passed their hash checks, in the lake or else in the bucket.
    pub(crate) sound: RangeSet,
    /// Those of them that have a trusted hash.
    pub(crate) anchors: RangeSet,
    pub(crate) trusted: BTreeMap<LedgerSeq, Vec<Hash>>,
    /// By source, the checked ledgers whose announcements were derived afresh.
    pub(crate) derived: BTreeMap<String, RangeSet>,
    /// How many calls' events the header commits to, but not as the export has them.
    pub(crate) unproven: u64,
    /// By source.
    pub(crate) exposures: Vec<(String, Exposure)>,
}

/// What one window leaves for the next.
pub(super) struct Walk {
    pub(super) tally: Tally,
    pub(super) derivers: Vec<Deriver>,
    pub(super) timelines: Timelines,
    pub(super) sound: RangeSet,
    unproven: u64,
    /// With whether it is the lake's.
    pub(super) last_link: Option<(Link, bool)>,
    pub(super) first_closed_at: Option<Timestamp>,
    pub(super) digests: Digests,
    /// The rows of `assets` that have a finding. Any window may come across the same one again.
    bad_assets: BTreeSet<String>,
}

impl Walk {
    /// Checks the links that the lake cannot, having at most one of the two ledgers.
    fn follow(&mut self, link: Link, in_lake: bool) -> Option<Finding> {
        self.first_closed_at.get_or_insert(link.closed_at);
        let (earlier, was_in_lake) = self.last_link.replace((link, in_lake))?;
        chain::check_link(&earlier, &link, Store::Bucket).filter(|_| !(in_lake && was_in_lake))
    }
}

impl Pass {
    pub(super) async fn walk(self: Arc<Self>, progress: OnProgress<'_>) -> Result<Outcome> {
        let mut walk = Walk {
            tally: Tally::new(
                &self.options,
                self.bucket.as_ref().map(ledgerproof_ingest::reader::UncheckedReader::name),
            ),
            derivers: self.survey.sources.iter().map(|it| Deriver::new(it, &self.survey)).collect(),
            timelines: Timelines::over(self.survey.lake.held.clone()),
            sound: RangeSet::new(),
            unproven: 0,
            last_link: None,
            first_closed_at: None,
            digests: Digests::default(),
            bad_assets: BTreeSet::new(),
        };
        let mut so_far = Progress { done: 0, total: self.work.len() + self.context.len() };
        progress(so_far);
        // Spawned, so that they go on while this task derives. Dropping a handle cancels its task.
        let reads = self.windows().map_ok(|window| {
            let (task, handle) = Arc::clone(&self).read(window).remote_handle();
            tokio::spawn(task);
            handle
        });
        let mut reads = pin!(reads.try_buffered((self.workers.count() + 1).min(MAX_WINDOWS_AHEAD)));
        while let Some(read) = reads.try_next().await? {
            so_far.done += read.window.range.len();
            self.step(&mut walk, read).await?;
            progress(so_far);
        }

        walk.tally.add(self.check_requests().await?);
        walk.tally.add(self.check_bookkeeping(&mut walk.derivers).await?);
        if self.options.runs(Gate::Reconcile) {
            walk.tally.add(self.check_dictionary(&walk.bad_assets).await?);
            self.check_rollups(&mut walk.tally).await?;
        }
        let exposures = self.check_code(&mut walk).await?;
        self.report_unused_anchors(&mut walk);
        self.add_notes(&mut walk);
        let decoding = walk.derivers.iter().map(|it| (it.name().to_owned(), it.decoding.clone()));
        let derived = walk.derivers.iter().map(|it| (it.name().to_owned(), it.checked.clone()));
        Ok(Outcome {
            derived: derived.collect(),
            decoding: decoding.collect(),
            unchecked: self.unchecked(&walk).await?,
            audit: self.audit(&mut walk),
            anchors: self.used_anchors(&walk),
            work: self.work.clone(),
            trusted: self.anchors.clone(),
            tally: walk.tally,
            sound: walk.sound,
            unproven: walk.unproven,
            exposures,
        })
    }

    async fn step(self: &Arc<Self>, walk: &mut Walk, read: Read) -> Result<()> {
        let Read { window, mut seen, bases, lake_inputs, digests } = read;
        let is_checked = window.purpose == Purpose::Checked;
        let links =
            bases.iter().map(|it| (it.input.link().ledger, (*it.input.link(), it.is_confirmed)));
        let mut expected =
            Expected { range: window.range, links: links.collect(), sources: [].into() };
        let sound: RangeSet = expected.links.keys().copied().collect();
        walk.timelines.seen.extend(sound.ranges());
        if is_checked {
            let links = bases.iter().map(|basis| *basis.input.link());
            seen.find(Gate::Chain, links.filter_map(|link| walk.follow(link, window.in_lake)));
            walk.sound.extend(sound.ranges());
            walk.digests.add_lake(&digests);
            walk.unproven += bases.iter().map(|basis| basis.unproven).sum::<u64>();
        }

        let (inputs, sightings): (_, Vec<_>) =
            bases.into_iter().map(|Basis { input, sightings, .. }| (input, sightings)).unzip();
        if self.derives() {
            let given = Arc::new(Given::new(inputs, lake_inputs, is_checked));
            self.derive(walk, &given, &mut expected, &mut seen).await?;
        }
        for sighting in sightings.into_iter().flatten() {
            let derivers = walk.derivers.iter_mut();
            let owners = derivers.map(|it| it.note_activity(sighting.contract, sighting.ledger()));
            if owners.filter(|is_owner| *is_owner).count() > 0 {
                walk.timelines.add(sighting);
            }
        }
        if self.reads_served() {
            let (of_served, stored) = self.check_served(expected).await?;
            seen.add(of_served);
            if is_checked {
                let (mut digests, pass) = (take(&mut walk.digests), Arc::clone(self));
                let add = move || {
                    let links: Vec<_> = stored.links.into_values().collect();
                    digests.add_served(&pass.survey.served, &links, &stored.rows);
                    digests
                };
                walk.digests = self.workers.run(add).await?;
            }
        }
        if !is_checked {
            seen.findings.retain(|(_, it)| it.table == ServedTable::Announcements.name());
            seen = Seen { findings: seen.findings, ..Seen::default() };
        }
        seen.findings.retain(|(_, it)| {
            it.table != Table::ASSETS.name
                || walk.bad_assets.insert(it.row.clone().unwrap_or_default())
        });
        walk.tally.add(seen);
        Ok(())
    }

    async fn derive(
        &self,
        walk: &mut Walk,
        given: &Arc<Given>,
        expected: &mut Expected,
        seen: &mut Seen,
    ) -> Result<()> {
        let runs = take(&mut walk.derivers).into_iter().map(|mut deriver| {
            let given = Arc::clone(given);
            self.workers.run(move || (deriver.derive(&given), deriver))
        });
        for ((derived, of_source), deriver) in try_join_all(runs).await? {
            expected.sources.insert(deriver.name().to_owned(), derived);
            seen.add(of_source);
            walk.derivers.push(deriver);
        }
        Ok(())
    }
}
