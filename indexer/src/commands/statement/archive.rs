//! A statement from a history archive, in which only the validators' keys are trusted.
//!
//! Balances are proven only at checkpoints, so it reads from the one before the period to the one
//! after it.

use std::cell::Cell;

use anyhow::Result;
use futures::TryStreamExt;
use ledgerproof_core::{
    LedgerRange, LedgerSeq,
    consensus::{Anchored, Header},
    statement::{Activity, ArchivedActivity, Step},
};
use ledgerproof_ingest::{
    archive::checkpoint_of, bucket::FIRST_EXPORTED, reader::LedgerReader, state::Checkpoint,
};

use super::{Args, Draft};
use crate::{context::Context, exit::usage, progress};

pub(super) async fn read(
    args: &Args,
    validators: &str,
    context: &Context,
) -> Result<(Draft, Anchored)> {
    let period = args.range.numbered()?.intersection(LedgerRange::starting_at(FIRST_EXPORTED));
    let period = period.ok_or_else(|| usage("the first ledger with transactions is 2"))?;
    let opening = last_checkpoint(period.first());
    let closing = checkpoint_of(period.last());
    let first = opening.map_or(FIRST_EXPORTED, |it| LedgerSeq(it.0.saturating_add(1)));
    let checked =
        period.hull(LedgerRange::single(first.min(closing))).hull(LedgerRange::single(closing));

    let validators = context.validators(validators)?;
    let archive = context.archive(&args.history_archive).await?;
    let headers = opening.map_or(checked, |it| checked.hull(LedgerRange::single(it)));
    let anchored = archive.anchored(headers, &validators).await?;
    let network = &anchored.network;
    let mut draft = args.draft(period, checked, network)?;
    let meta = match &args.bucket {
        Some(location) => {
            let bucket = context.bucket(location).await?;
            bucket.hint(checked);
            let reader = LedgerReader::new(None, context.options.workers.clone());
            Some(reader.with_fallback(Some(context.reader(&bucket, network))))
        }
        None => None,
    };

    let holder = args.address.address;
    let state = async |ledger| {
        let header = anchored.header(ledger).await?;
        let checkpoint = Checkpoint::open(&archive, &header, &context.options).await?;
        let found = progress::of_archive(&archive, checkpoint.of_holder(holder, network));
        anyhow::Ok(found.await?)
    };
    let balances = match opening {
        Some(ledger) => state(ledger).await?.balances,
        None => Vec::new(),
    };
    let last = state(closing).await?;
    let mut reader =
        ArchivedActivity::new(holder, &balances, network, context.limits()).issuing(last.issued);
    let mut opening = opening.map(|ledger| (ledger, balances));

    let done = Cell::new(0);
    let work = async {
        let mut ledgers = anchored.ledgers(checked);
        while let Some(ledger) = ledgers.try_next().await? {
            // A period that starts with a checkpoint has that ledger's lines before its state.
            if let Some((ledger, balances)) = opening.take_if(|it| it.0 < ledger.header.ledger()) {
                draft.add(Step::State { ledger, balances })?;
            }
            let mut activity = reader.read(&ledger);
            if reader.needs_meta() {
                activity = complete(activity, &ledger.header, &reader, meta.as_ref()).await?;
                draft.printer.trusts_bucket |= activity.has_unproven_amount();
            }
            draft.add(Step::Ledger(activity))?;
            done.set(done.get() + 1);
        }
        anyhow::Ok(())
    };
    progress::show("checking", || (done.get(), checked.len()), work).await?;
    draft.add(Step::State { ledger: closing, balances: last.balances })?;
    Ok((draft, anchored.anchor.clone()))
}

/// The checkpoint at or before a ledger. The first 62 ledgers have none.
fn last_checkpoint(ledger: LedgerSeq) -> Option<LedgerSeq> {
    let next = checkpoint_of(ledger);
    if next == ledger { Some(next) } else { next.0.checked_sub(64).map(LedgerSeq) }
}

/// Takes from the bucket what the archive does not have, or says why it cannot.
async fn complete(
    activity: Activity,
    header: &Header,
    reader: &ArchivedActivity,
    meta: Option<&LedgerReader>,
) -> Result<Activity> {
    let Some(meta) = meta else {
        return Ok(activity.explained("name a BUCKET that has the ledger"));
    };
    Ok(match meta.ledger(header.ledger()).await? {
        Ok(found) if found.rows.head.hash == header.hash => reader.complete(&found.rows),
        Ok(_) => {
            activity.explained("the bucket's ledger is not the one that the validators signed")
        }
        Err(unavailable) => activity.explained(&format!("the ledger is {}", unavailable.bucket)),
    })
}
