//! `census`: the lake's rows are those that the bucket's ledgers give.

use ledgerproof_core::lake::{LakeLedger, LakeTable};

use crate::{
    finding::{Fault, Finding},
    rows::{Table, compare_ledgers},
};

pub(crate) enum Census {
    Compared(Vec<Finding>),
    /// The bucket's export leaves out what the lake's had, so it cannot speak for those rows.
    PoorerExport(Box<Finding>),
}

pub(crate) fn compare(bucket: &LakeLedger, lake: &LakeLedger) -> Census {
    let (theirs, ours) = (&bucket.head, &lake.head);
    let heads = Table::from(LakeTable::Ledgers);
    if theirs.hash != ours.hash {
        let finding = heads.at(ours.ledger, Fault::Different, "the bucket has another ledger");
        let finding = finding.column("hash", theirs.hash.to_string(), ours.hash.to_string());
        return Census::Compared(vec![finding]);
    }
    if ours.is_fuller_than(theirs) {
        let what = "not compared: the lake has this ledger from a fuller export than the bucket's";
        let finding = (heads.at(ours.ledger, Fault::Unknown, what))
            .column("has_classic_events", theirs.has_classic_events, ours.has_classic_events)
            .column("has_diagnostics", theirs.has_diagnostics, ours.has_diagnostics);
        return Census::PoorerExport(Box::new(
            finding.mended_by("ledgerproof verify BUCKET, with the bucket that was ingested"),
        ));
    }
    Census::Compared(compare_ledgers(bucket, lake, "the bucket"))
}
