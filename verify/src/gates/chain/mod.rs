//! `chain`: the lake's rows are the network's, going by nothing but the rows themselves.

mod anchors;
mod index;
mod requests;
mod rows;

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange,
    lake::{LakeTable, LedgerRow},
};
use ledgerproof_report::{Fault, Finding, Storage};

use crate::{
    check::{Blames, Certifies, Check, DueLedgers, GateSpec, Need},
    error::Result,
    observations::Observations,
    pass::{LakeWindow, LedgerCopies, PassContext, PassEnd, Predecessor, SoundLedger},
    remedy::Remedy,
    rows::TableRef,
    skipped::SkipReason,
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "chain",
    claim: "The lake has every ledger asked of it, and all hashes hold.",
    unit: "ledgers",
    needs: &[Need::Index],
    blames: Blames::Lake,
    certifies: Some(Certifies::Lake),
    guides_repair: true,
    start: |_| Box::new(ChainCheck),
};

struct ChainCheck;

#[async_trait]
impl Check for ChainCheck {
    fn due(&self, context: &PassContext) -> DueLedgers {
        DueLedgers::Lake(context.work.clone())
    }

    fn check_lake(&self, context: &PassContext, lake: &LakeWindow, seen: &mut Observations) {
        seen.fail(&Remedy::RefillLake, rows::check_contents(&lake.contents));
        for (earlier, later) in lake.heads.iter().zip(lake.heads.iter().skip(1)) {
            let Some(broken) = check_link(earlier, later, Storage::Lake) else { continue };
            seen.mark_unsound(earlier.ledger);
            seen.mark_unsound(later.ledger);
            // Two windows see the link between them, and the later one reports it.
            if lake.range.contains(later.ledger) || !context.work.contains(later.ledger) {
                seen.fail(&Remedy::ConsultBucket, [broken]);
            }
        }
    }

    fn check_copies(&self, context: &PassContext, copies: &LedgerCopies, seen: &mut Observations) {
        match &copies.header {
            Some(head) => index::check_index_only(context, copies, head, seen),
            None => check_lake_copy(context, copies, seen),
        }
        if let (None, Some(Ok(bucket))) = (copies.current_rows(), &copies.bucket) {
            // The bucket's copy has passed its hash checks, and counts where the lake need not have one.
            if copies.header.is_none() && !context.survey.lake_keeps(copies.ledger) {
                seen.compared_ledger(copies.ledger);
                seen.compared_tables([TableRef::OBJECTS]);
            }
            anchors::check(context, &bucket.rows.head, Storage::Bucket, seen);
        }
    }

    /// Checks the links that the lake cannot, because it has at most one of the two ledgers.
    fn check_ledger(
        &self,
        _: &PassContext,
        ledger: &SoundLedger,
        previous: Option<Predecessor>,
        seen: &mut Observations,
    ) {
        if let Some(Predecessor { head, both_in_lake: false }) = previous {
            let broken = check_link(head, &ledger.rows.head, Storage::Bucket);
            seen.fail(&Remedy::replace_object(), broken);
        }
    }

    async fn finish(&self, context: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let mut seen = Observations::default();
        match &context.lake {
            Some(lake) => requests::check(context, lake, &mut seen).await?,
            None => seen.set_skip_reason("there is no lake, and no bucket was given"),
        }
        if !context.work.intersection(&context.survey.lake.index_only).is_empty() {
            seen.set_skip_reason(SkipReason::IndexOnly.why());
        }
        end.add(seen);
        anchors::report_unused(context, end);
        Ok(())
    }
}

fn check_lake_copy(context: &PassContext, copies: &LedgerCopies, seen: &mut Observations) {
    let ledger = copies.ledger;
    if copies.is_unreadable {
        seen.compared_ledger(ledger);
    }
    let Some(lake) = &copies.lake else { return };
    let is_current = copies.current_rows().is_some();
    let twin = (copies.decoded_twin())
        .filter(|twin| lake.digest == lake.rows.head.digest && twin.broken_hashes().is_empty());
    let (findings, from_rows) = match twin {
        Some(_) => (Vec::new(), None),
        None => rows::check(&lake.rows, lake.digest, is_current, &context.decoder),
    };
    let decoded = twin.or(from_rows.as_ref());
    if findings.is_empty() && !is_current {
        seen.skip_ledger(SkipReason::OtherExtractor, ledger);
        return;
    }
    let is_sound =
        findings.is_empty() && anchors::check(context, &lake.rows.head, Storage::Lake, seen);
    seen.fail(&Remedy::RefillLake, findings);
    if !is_sound {
        seen.mark_unsound(ledger);
    } else if let Some(indexed) = &copies.indexed {
        seen.fail(&Remedy::RefillLake, rows::check_index(&lake.rows, indexed));
        if let Some((decoded, stored)) = decoded.zip(copies.index_sums)
            && context.survey.lake_facts.indexed.contains(ledger)
        {
            index::check_entries(&lake.rows, decoded, stored, seen);
        }
    }
    seen.compared_ledger(ledger);
    seen.compared_tables(LakeTable::ALL.iter().copied());
    if copies.indexed.is_some() {
        seen.compared_tables([TableRef::HASH_INDEX]);
    }
}

/// Both ledgers are sound in themselves, so either may be the one that is not the network's.
fn check_link(earlier: &LedgerRow, later: &LedgerRow, store: Storage) -> Option<Finding> {
    if !earlier.link().contradicts(&later.link()) {
        return None;
    }
    let what = format!("ledger {} does not follow ledger {}", later.ledger, earlier.ledger);
    let finding = TableRef { store, ..heads() }
        .finding(Fault::Disputed, what)
        .in_ledgers(LedgerRange::new(earlier.ledger, later.ledger)?)
        .column("previous_hash", earlier.hash.to_string(), later.previous_hash.to_string());
    Some(finding)
}

fn heads() -> TableRef {
    LakeTable::Ledgers.into()
}
