//! Dense ledgers whose headers commit to a bucket list, with the archive of that list.

use std::{fs, path::Path};

use anyhow::Result;
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Batching, BucketList, write_bucket};
use stellar_xdr::{LedgerCloseMetaBatch, Limits, ReadXdr};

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
        let network = Network::pubnet();
        let mut list = BucketList::after(LedgerSeq(FIRST - 1), PROTOCOL, []);
        list.publish(&mut ledgers, &network, &scratch.join(ARCHIVE))?;
        write_bucket(&folder, &network, Batching::default(), ledgers)?;
    }
    Ok(Folder(folder))
}
