//! Folds ledgers, in order, into the spans that a checkpoint's top buckets hold.

use std::collections::BTreeMap;

use bytes::Bytes;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, RangeSet,
    lake::{LakeLedger, LakeTable},
    state::{FIRST_FOLDED_PROTOCOL, NetChanges, top_spans},
};
use ledgerproof_ingest::archive::checkpoint_of;
use ledgerproof_report::Fault;

use crate::{observations::Observations, remedy::Remedy, rows::TableRef, skipped::SkipReason};

#[derive(Default)]
pub(super) struct Spans {
    /// By checkpoint and bucket.
    open: BTreeMap<(LedgerSeq, usize), Span>,
    pub(super) ready: Vec<Folded>,
    pub(super) seen: RangeSet,
    /// Those of `seen` that were in a ready span, or were too old for any.
    accounted: RangeSet,
}

/// A checkpoint that the pass has reached, with the spans of which it saw every ledger.
pub(super) struct Folded {
    pub(super) header_xdr: Bytes,
    pub(super) spans: Vec<Span>,
}

pub(super) struct Span {
    /// Its place in the list, from the newest.
    pub(super) bucket: usize,
    pub(super) ledgers: LedgerRange,
    pub(super) changes: NetChanges,
    folded: u64,
}

impl Spans {
    pub(super) fn add(&mut self, rows: &LakeLedger, limits: &Limits, seen: &mut Observations) {
        let ledger = rows.sequence();
        self.seen.insert(LedgerRange::single(ledger));
        self.open.retain(|(checkpoint, _), _| *checkpoint >= ledger);
        if rows.head.protocol_version < FIRST_FOLDED_PROTOCOL {
            self.accounted.insert(LedgerRange::single(ledger));
            seen.skip_ledger(SkipReason::OldBucketList, ledger);
            return;
        }
        match NetChanges::of_ledger(&rows.changes, limits) {
            Ok(changes) => self.fold(ledger, &changes),
            Err(fault) => {
                let table = TableRef::from(LakeTable::EntryChanges);
                let finding = table.at(ledger, Fault::Unreadable, fault.to_string());
                seen.fail(&Remedy::RefillLake, [finding]);
            }
        }
        let due = self.open.extract_if(.., |(checkpoint, _), _| *checkpoint == ledger);
        let whole = due.map(|(_, span)| span).filter(|span| span.folded == span.ledgers.len());
        let spans: Vec<_> = whole.collect();
        if !spans.is_empty() {
            self.accounted.extend(spans.iter().map(|span| span.ledgers));
            // A copy, so that the window's memory can go.
            let header_xdr = Bytes::copy_from_slice(&rows.head.header_xdr);
            self.ready.push(Folded { header_xdr, spans });
        }
    }

    /// The last ledgers before a checkpoint are in a span of the next one too.
    fn fold(&mut self, ledger: LedgerSeq, changes: &NetChanges) {
        let own = checkpoint_of(ledger);
        for checkpoint in [own].into_iter().chain(own.next().map(checkpoint_of)) {
            let mut spans = top_spans(checkpoint).enumerate();
            let Some((bucket, ledgers)) = spans.find(|(_, it)| it.contains(ledger)) else {
                continue;
            };
            let begin = || Span { bucket, ledgers, changes: NetChanges::default(), folded: 0 };
            let span = self.open.entry((checkpoint, bucket)).or_insert_with(begin);
            span.changes.append(changes.clone());
            span.folded += 1;
        }
    }

    /// The ledgers at the edges of what was read, and beside its gaps.
    pub(super) fn unspanned(&self) -> RangeSet {
        self.seen.difference(&self.accounted)
    }
}
