//! Dense ledgers whose headers commit to a bucket list, with the archive of that list.

use std::{fs, path::Path};

use anyhow::{Result, bail};
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Batching, BucketList, LedgerParts, write_bucket};
use stellar_xdr::{
    LedgerCloseMeta, LedgerCloseMetaBatch, LedgerEntryChange, Limits, ReadXdr, TransactionMeta,
};

use crate::buckets::{FIRST, Folder};

/// Up to the sixth checkpoint. They are all held in memory, decoded.
pub(crate) const LEDGERS: u32 = 330;

/// The folder of the archive, within the scratch folder.
pub(crate) const ARCHIVE: &str = "archive";

const PROTOCOL: u32 = 26;

/// The start of `dense`, sealed anew in `scratch` unless it was before.
pub(crate) fn chain(dense: &Folder, scratch: &Path) -> Result<Folder> {
    let folder = scratch.join("archived");
    if !folder.exists() {
        let mut ledgers = Vec::new();
        for key in dense.dense_keys(LEDGERS)? {
            let xdr = zstd::decode_all(fs::File::open(dense.0.join(key))?)?;
            let batch = LedgerCloseMetaBatch::from_xdr(xdr, Limits::none())?;
            ledgers.extend(Vec::from(batch.ledger_close_metas));
        }
        ledgers.iter_mut().try_for_each(drop_creations)?;
        let network = Network::pubnet();
        let mut list = BucketList::after(LedgerSeq(FIRST - 1), PROTOCOL, []);
        list.publish(&mut ledgers, &network, &scratch.join(ARCHIVE))?;
        write_bucket(&folder, &network, Batching::default(), ledgers)?;
    }
    Ok(Folder(folder))
}

/// Each cycle of a repeated chain creates the same entries again, which no bucket list allows.
fn drop_creations(ledger: &mut LedgerCloseMeta) -> Result<()> {
    for (_, meta) in ledger.applied_mut() {
        let TransactionMeta::V4(meta) = meta else { bail!("the dense ledgers are not meta v4") };
        for operation in &mut meta.operations {
            let mut changes = operation.changes.0.to_vec();
            changes.retain(|change| !matches!(change, LedgerEntryChange::Created(_)));
            operation.changes.0 = changes.try_into()?;
        }
    }
    Ok(())
}
