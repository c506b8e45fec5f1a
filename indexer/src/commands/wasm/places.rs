//! Where `wasm extract` looks for code.

use std::{cell::Cell, pin::pin};

use anyhow::{Result, anyhow, bail};
use futures::TryStreamExt;
use ledgerproof_core::{ContractId, Hash, LedgerRange, LedgerSeq, RangeSet, lake::LakeLedger};
use ledgerproof_ingest::Stores;
use ledgerproof_verify::wasm::{self, Code, Wasm};

use crate::{
    commands::checkpoint::Opened,
    context::Context,
    progress,
    tables::{BucketScan, Seen},
};

pub(super) struct Places<'a> {
    pub(super) context: &'a Context,
    pub(super) stores: Option<(Stores, LedgerRange)>,
    pub(super) checkpoint: Option<Opened>,
    pub(super) bucket: Option<(BucketScan, RangeSet)>,
}

/// Which of the ledgers that have something is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pick {
    Any,
    Last,
}

impl Places<'_> {
    /// The last ledger in which a contract's code is known, and its hash.
    pub(super) async fn hash_of(&self, contract: ContractId) -> Result<(LedgerSeq, Hash)> {
        let limits = *self.context.limits();
        let mut known = Vec::new();
        if let Some((stores, range)) = &self.stores {
            known.extend(wasm::last_known_code(stores.pipeline(), contract, *range).await?);
        }
        if let Some(opened) = &self.checkpoint {
            let found = opened.checkpoint.instance(contract);
            let entry = progress::of_archive(&opened.archive, found).await?;
            opened.log_checked();
            let read = move || Code::of_instance(&entry?, &limits);
            let code = self.context.options.workers.run(read).await?;
            known.extend(code.map(|code| (opened.checkpoint.ledger(), code)));
        }
        let shown = move |ledger: &LakeLedger| Code::after(ledger, contract, &limits);
        known.extend(self.scan(shown, Pick::Last).await?);
        self.warn_of_index_only().await?;
        match known.into_iter().max_by_key(|(ledger, _)| *ledger) {
            Some((ledger, Code::Wasm(hash))) => Ok((ledger, hash)),
            Some((ledger, other)) => {
                bail!("{contract} has no WASM of its own: in ledger {ledger} it ran {other}")
            }
            None => bail!(
                "nothing in {} shows which code {contract} runs. That takes a checkpoint, or a \
                 ledger that created it, upgraded it or changed its instance",
                self.names()
            ),
        }
    }

    /// The code, and where it was. The cheaper places come first.
    pub(super) async fn find(&self, hash: Hash) -> Result<(String, Wasm)> {
        let limits = *self.context.limits();
        if let Some((stores, _)) = &self.stores
            && let Some(wasm) = Wasm::in_starting_state(stores.pipeline(), hash).await?
        {
            return Ok(("the starting state".to_owned(), wasm));
        }
        if let Some(Opened { archive, checkpoint, .. }) = &self.checkpoint
            && let Some(entry) = progress::of_archive(archive, checkpoint.code(hash)).await?
            && let Some(wasm) = Wasm::in_entry(&entry, hash, &limits)
        {
            return Ok((format!("checkpoint {}", checkpoint.ledger()), wasm));
        }
        if let Some((stores, range)) = &self.stores {
            match Wasm::in_lake(stores.pipeline(), hash, *range).await {
                Ok(Some((ledger, wasm))) => {
                    return Ok((format!("ledger {ledger} of the lake"), wasm));
                }
                Ok(None) => {}
                Err(error) if self.bucket.is_some() => tracing::warn!("{error}"),
                Err(error) => return Err(error.into()),
            }
        }
        let in_ledger = move |ledger: &LakeLedger| Wasm::in_ledger(ledger, hash, &limits);
        if let Some((ledger, wasm)) = self.scan(in_ledger, Pick::Any).await? {
            return Ok((format!("ledger {ledger} of the bucket"), wasm));
        }
        self.warn_of_index_only().await?;
        Err(anyhow!(
            "the code {hash} is not in {}. It is in the ledger that uploaded or restored it, and in \
             every later checkpoint: give a BUCKET and that range, or --history-archive",
            self.names()
        ))
    }

    /// Fails if a ledger that could change the answer is not to be had.
    async fn scan<T: Send + 'static>(
        &self,
        find: impl Fn(&LakeLedger) -> Option<T> + Copy + Send + 'static,
        pick: Pick,
    ) -> Result<Option<(LedgerSeq, T)>> {
        let Some((scan, wanted)) = &self.bucket else { return Ok(None) };
        let done = Cell::new(0);
        let mut seen = Seen::default();
        let mut unread = wanted.clone();
        let work = async {
            let mut found = None;
            let mut ledgers = pin!(scan.ledgers(wanted, &mut seen));
            while let Some(ledger) = ledgers.try_next().await? {
                let sequence = ledger.sequence();
                unread.remove(LedgerRange::single(sequence));
                done.set(done.get() + 1);
                if let Some(here) = self.context.options.workers.run(move || find(&ledger)).await? {
                    found = Some((sequence, here));
                    unread = unread.within(LedgerRange::starting_at(sequence));
                    if pick == Pick::Any {
                        unread = RangeSet::new();
                        break;
                    }
                }
            }
            anyhow::Ok(found)
        };
        let found = progress::show("reading", || (done.get(), wanted.len()), work).await?;
        if !unread.is_empty() {
            let bucket = scan.bucket.name();
            bail!(
                "ledgers {unread:.5} may hold the answer, and are missing from {bucket} or damaged"
            );
        }
        Ok(found)
    }

    async fn warn_of_index_only(&self) -> Result<()> {
        let Some((stores, range)) = &self.stores else { return Ok(()) };
        let Some(lake) = stores.pipeline().lake() else { return Ok(()) };
        let in_bucket =
            self.bucket.as_ref().map(|(_, ledgers)| ledgers.clone()).unwrap_or_default();
        let unsearched =
            lake.coverage(&RangeSet::from(*range).difference(&in_bucket)).await?.index_only;
        if !unsearched.is_empty() {
            tracing::warn!(
                "ledgers {unsearched:.5} were not searched, since the lake keeps only their index"
            );
        }
        Ok(())
    }

    fn names(&self) -> String {
        let stores = self.stores.iter().map(|_| "the stores".to_owned());
        let checkpoint =
            self.checkpoint.iter().map(|it| format!("checkpoint {}", it.checkpoint.ledger()));
        let bucket = self.bucket.iter().map(|(_, it)| format!("the bucket's ledgers {it:.5}"));
        stores.chain(checkpoint).chain(bucket).collect::<Vec<_>>().join(" or ")
    }
}
