//! Which rows a source gives depends on the contracts that it admits. So before a repair deletes or
//! changes a row, it derives that row's announcement afresh, rather than believe the stored one.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq, RangeSet,
    project::LedgerInput,
    registry::Announced,
    served::ServedTable,
    table::{Record, Row},
};
use ledgerproof_ingest::served::{stored_contract, stored_hash};

use super::RepairPlan;
use crate::{
    deployment::{Deployment, VerifyRun},
    error::Result,
    pass::SurveyedSource,
};

const LEDGERS_AT_ONCE: u32 = 1_000;

/// Adds to a plan the announcements that must be mended first, and takes out of it what rests on
/// announcements that cannot be derived.
pub(super) async fn check(
    plan: &mut RepairPlan,
    run: &VerifyRun,
    deployment: &Deployment,
) -> Result<()> {
    let targets = &run.outcome.tally.targets;
    let survey = &run.survey;
    for source in &survey.sources {
        let name = source.name();
        let is_enabled = survey.served.sources.get(name).is_some_and(|it| it.enabled);
        if !is_enabled || !source.projector.tables().contains(&ServedTable::Announcements) {
            continue;
        }
        // A stale ledger has no findings, and is derived along with any other source's.
        let mut replaced = survey.served.stale(name);
        replaced.extend(targets.replaced.get(name).into_iter().flat_map(RangeSet::ranges));
        let replaced = replaced.intersection(&plan.rederive);
        let misstated = targets.contracts.get(name);
        let last = misstated.map(|_| LedgerRange::ALL).or(replaced.span()).map(LedgerRange::last);
        let Some(earlier) = last.and_then(|last| LedgerRange::new(LedgerSeq(0), last)) else {
            continue;
        };
        let history = survey.written_by(name).within(earlier);
        if run.outcome.derived.get(name).is_some_and(|it| history.difference(it).is_empty()) {
            continue;
        }

        let check = AnnouncementCheck { source, run, deployment, planned: plan.rederive.clone() };
        let mut suspects = check.contracts_named_in(&replaced).await?;
        suspects.extend(misstated.into_iter().flatten());
        match check.wrong_announcements(&suspects, &history).await? {
            Announcements::Wrong(ledgers) => {
                plan.announcing.extend(ledgers.ranges());
                plan.rederive.extend(ledgers.ranges());
            }
            Announcements::Unreadable(ledgers) => {
                plan.rederive = plan.rederive.difference(&replaced);
                plan.contracts.remove(name);
                let why = format!(
                    "the rows of {name} depend on its announcements in {ledgers:.3}, and neither \
                     the lake nor the bucket has those ledgers sound"
                );
                plan.withhold(why, if replaced.is_empty() { &ledgers } else { &replaced });
                if deployment.bucket.is_none() {
                    plan.needs_bucket.extend(ledgers.ranges());
                }
            }
        }
    }
    Ok(())
}

enum Announcements {
    /// The ledgers whose stored announcements are not the chain's.
    Wrong(RangeSet),
    Unreadable(RangeSet),
}

struct AnnouncementCheck<'a> {
    source: &'a SurveyedSource,
    run: &'a VerifyRun,
    deployment: &'a Deployment,
    /// To be derived again, so their stored hashes may be the wrong ones.
    planned: RangeSet,
}

impl AnnouncementCheck<'_> {
    async fn contracts_named_in(&self, ledgers: &RangeSet) -> Result<BTreeSet<ContractId>> {
        let name = [self.source.name().to_owned()];
        let mut contracts = BTreeSet::new();
        for chunk in chunks(ledgers) {
            let mut snapshot = self.deployment.served.store().snapshot().await?;
            for &table in self.source.projector.tables() {
                let rows = snapshot.rows_of(&name, table, chunk).await?;
                contracts.extend(rows.iter().filter_map(stored_contract));
            }
        }
        Ok(contracts)
    }

    /// Looks where either table says that the suspects were announced. Only if one of them is then
    /// still unaccounted for is all of `history` read.
    async fn wrong_announcements(
        &self,
        suspects: &BTreeSet<ContractId>,
        history: &RangeSet,
    ) -> Result<Announcements> {
        let SurveyedSource { projector, announcements, contracts, .. } = self.source;
        let stored = Announced::from_records(announcements);
        let is_suspect =
            |row: &&Record| stored_contract(row).is_some_and(|it| suspects.contains(&it));
        let pointers = announcements.iter().chain(contracts).filter(is_suspect);
        let pointers =
            pointers.filter_map(Record::ledger).collect::<RangeSet>().intersection(history);
        let (mut derived, mut unreadable) = self.derive(&pointers, Some(&stored)).await?;

        let is_listed = |contract: &ContractId| {
            let listed = projector.contract_row(contract, &Announced::default());
            listed.is_some_and(|row| contracts.contains(&row.record()))
        };
        let mut compared = suspects.clone();
        if unreadable.is_empty()
            && suspects.iter().any(|it| derived.get(it).is_none() && !is_listed(it))
        {
            (derived, unreadable) = self.derive(history, None).await?;
            let span = history.span().unwrap_or(LedgerRange::ALL);
            compared.extend(stored.within(span).chain(derived.within(span)));
        }
        if !unreadable.is_empty() {
            return Ok(Announcements::Unreadable(unreadable));
        }
        let both = compared.iter().map(|it| [stored.get(it), derived.get(it)]);
        let wrong = both.filter(|[stored, derived]| stored != derived).flatten().flatten();
        Ok(Announcements::Wrong(
            wrong.map(|(ledger, _)| ledger).collect::<RangeSet>().intersection(history),
        ))
    }

    /// What these ledgers announce, and which of them could not be read. Contracts from elsewhere
    /// are admitted as `known` has them, or else not at all.
    async fn derive(
        &self,
        ledgers: &RangeSet,
        known: Option<&Announced>,
    ) -> Result<(Announced, RangeSet)> {
        let mut learned = Announced::default();
        let mut unreadable = ledgers.clone();
        for chunk in chunks(ledgers) {
            let inputs = self.sound_inputs(chunk).await?;
            if inputs.len() as u64 != chunk.len() {
                for input in &inputs {
                    unreadable.remove(LedgerRange::single(input.link().ledger));
                }
                break;
            }
            unreadable.remove(chunk);
            let projector = self.source.projector.clone();
            let admitted = known.unwrap_or(&learned).clone();
            let rows =
                self.deployment.workers.run(move || projector.project(&inputs, &admitted).rows);
            learned.learn(&rows.await?);
        }
        Ok((learned, unreadable))
    }

    /// Ascending. Those that the served tier knows by no other hash.
    async fn sound_inputs(&self, range: LedgerRange) -> Result<Vec<LedgerInput>> {
        let Deployment { pipeline, served, bucket, .. } = self.deployment;
        let Some(network) = self.run.survey.network() else { return Ok(Vec::new()) };
        let needs = self.source.projector.needs();
        let windows = pipeline.reader_with(bucket.as_ref(), network).stream(&range.into()).await?;
        let mut inputs: Vec<_> = windows.map_ok(|it| it.inputs(needs)).try_concat().await?;
        let links = served.store().snapshot().await?.links(range).await?;
        let hashes: BTreeMap<_, _> =
            links.iter().filter_map(|it| it.ledger().zip(stored_hash(it, "hash"))).collect();
        inputs.retain(|input| {
            let ledger = input.link().ledger;
            self.planned.contains(ledger)
                || hashes.get(&ledger).is_none_or(|it| *it == input.link().hash)
        });
        Ok(inputs)
    }
}

fn chunks(ledgers: &RangeSet) -> impl Iterator<Item = LedgerRange> + use<> {
    Vec::from(ledgers.clone()).into_iter().flat_map(|range| range.chunks(LEDGERS_AT_ONCE))
}
