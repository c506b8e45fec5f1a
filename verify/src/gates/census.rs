//! `census`: the lake's rows are those that the bucket's ledgers give.

use async_trait::async_trait;
use ledgerproof_core::lake::{LakeLedger, LakeTable, LedgerRow};
use ledgerproof_report::{Fault, Finding};

use crate::{
    check::{Blames, Check, DueLedgers, GateSpec, Need},
    error::Result,
    observations::Observations,
    pass::{LedgerCopies, PassContext, PassEnd},
    remedy::Remedy,
    rows::{TableRef, compare_ledgers},
    skipped::SkipReason,
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "census",
    claim: "Each ledger's rows are those of the bucket.",
    unit: "ledgers",
    needs: &[Need::BucketCopy],
    blames: Blames::LakeOrBucket,
    certifies: None,
    guides_repair: true,
    start: |_| Box::new(Census),
};

/// Nothing else that is stored can tell which side has changed, so `repair` believes neither.
const CHANGED_ADVICE: &str = "copy the object again. If another copy agrees with it, delete the \
    ledger's row from the lake's `ledgers`, and repair";

struct Census;

#[async_trait]
impl Check for Census {
    fn due(&self, context: &PassContext) -> DueLedgers {
        DueLedgers::Lake(
            context.bucket.as_ref().map(|_| context.work_in_lake()).unwrap_or_default(),
        )
    }

    fn check_copies(&self, context: &PassContext, copies: &LedgerCopies, seen: &mut Observations) {
        let ledger = copies.ledger;
        match (&copies.bucket, copies.current_rows()) {
            (Some(Err(why)), _) => {
                let damaged = TableRef::OBJECTS.at(ledger, Fault::Unreadable, why);
                seen.fail(&Remedy::replace_object(), [damaged]);
            }
            (None, Some(_)) if context.bucket.is_some() => {
                seen.skip_ledger(SkipReason::BucketLacks, ledger);
            }
            (Some(Ok(bucket)), Some(lake)) if copies.is_bucket_poorer() => {
                seen.warnings.push(poorer_export(&bucket.rows.head, &lake.head));
                seen.skip_ledger(SkipReason::PoorerExport, ledger);
            }
            (Some(Ok(bucket)), Some(lake)) => {
                let findings =
                    if bucket.equals_lake { Vec::new() } else { differences(&bucket.rows, lake) };
                if !findings.is_empty() {
                    seen.mark_unsound(ledger);
                }
                seen.fail(&Remedy::RefillLake, findings);
                seen.compared_ledger(ledger);
                seen.compared_tables(LakeTable::ALL.iter().copied());
            }
            (Some(Ok(bucket)), None) if !copies.is_bucket_poorer() => {
                let Some(indexed) = &copies.header else { return };
                if copies.is_bucket_changed() {
                    seen.fail(
                        &Remedy::manual(CHANGED_ADVICE),
                        [changed(&bucket.rows.head, indexed)],
                    );
                }
                seen.compared_ledger(ledger);
                seen.compared_tables([LakeTable::Ledgers]);
            }
            _ => {}
        }
    }

    async fn finish(&self, context: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let mut seen = Observations::default();
        if context.lake.is_none() {
            seen.set_skip_reason("there is no lake to compare with the bucket");
        } else if context.bucket.is_none() {
            seen.set_skip_reason("no bucket was given");
        }
        end.add(seen);
        Ok(())
    }
}

fn differences(bucket: &LakeLedger, lake: &LakeLedger) -> Vec<Finding> {
    if bucket.head.hash == lake.head.hash {
        return compare_ledgers(bucket, lake, "the bucket");
    }
    let finding = TableRef::from(LakeTable::Ledgers)
        .at(lake.sequence(), Fault::Different, "the bucket has another ledger")
        .column("hash", bucket.head.hash.to_string(), lake.head.hash.to_string());
    vec![finding]
}

fn changed(bucket: &LedgerRow, indexed: &LedgerRow) -> Finding {
    let what = "the object has other events or entry changes than the one that was indexed";
    TableRef::OBJECTS.at(indexed.ledger, Fault::Different, what).column(
        "digest",
        indexed.digest.to_string(),
        bucket.digest.to_string(),
    )
}

fn poorer_export(bucket: &LedgerRow, lake: &LedgerRow) -> Finding {
    let what = "not compared: the lake has this ledger from a fuller export than the bucket's";
    TableRef::from(LakeTable::Ledgers)
        .at(lake.ledger, Fault::Unknown, what)
        .column("has_classic_events", bucket.has_classic_events, lake.has_classic_events)
        .column("has_diagnostics", bucket.has_diagnostics, lake.has_diagnostics)
        .mended_by("ledgerproof verify BUCKET, with the bucket that was ingested")
}
