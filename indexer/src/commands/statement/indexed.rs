//! A statement from the lake's index.

use std::cell::Cell;

use anyhow::{Result, anyhow};
use futures::TryStreamExt;
use ledgerproof_core::Timestamp;
use ledgerproof_ingest::accounts::{Accounts, Period};

use super::{Args, Draft};
use crate::{
    context::Context,
    exit::{Exit, usage},
    progress,
};

/// How many of the address's ledgers on each side of the period may be read for balances.
const NEARBY_LEDGERS: u32 = 32;

pub(super) async fn read(args: &Args, context: &Context) -> Result<Draft> {
    args.range.numbered()?;
    let failed = |why: &'static str| Exit::Failed.because(anyhow!(why));
    let stores = context.stores().await?;
    let pipeline = stores.pipeline();
    let network = pipeline.network().await?;
    let network =
        network.ok_or_else(|| failed("the stores are empty: run `ledgerproof ingest`"))?;
    let bucket = context.bucket_behind(args.bucket.as_ref(), pipeline).await?;
    let reader = pipeline.reader_with(bucket.as_ref(), &network);
    let accounts = Accounts::new(pipeline, reader, network.clone())
        .ok_or_else(|| usage("a statement needs the lake's index, or else --history-archive"))?;

    let (since, end) = args.range.times();
    let until =
        end.map(|end| Timestamp::from_millis(end.millis().unsigned_abs().saturating_sub(1)));
    let period = Period { from: args.range.from, to: args.range.to, since, until };
    let period = period.ledgers(accounts.lake()).await?;
    let period = period.ok_or_else(|| failed("found no ledger in that period"))?;

    let mut draft = args.draft(period, period, &network)?;
    let done = Cell::new(0);
    let work = async {
        let mut steps = accounts.steps(args.address.address, period, NEARBY_LEDGERS).await?;
        while let Some(step) = steps.try_next().await? {
            draft.add(step)?;
            done.set(draft.book.ledgers_done());
            if draft.book.is_settled() {
                break;
            }
        }
        anyhow::Ok(())
    };
    progress::show("reading", || (done.get(), period.len()), work).await?;
    Ok(draft)
}
