//! The first stage of a window, which needs nothing from the windows before it: reading the lake
//! and the bucket, and finding out which ledgers are sound.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;
use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq, RangeSet, lake::LedgerRow, project::LedgerInput,
};
use ledgerproof_ingest::{
    lake::{Contents, IndexSum, LakeKeep},
    reader::UncheckedMeta,
};

use super::{
    Pass, PassContext,
    copies::{LakeCopy, LedgerCopies, SoundLedger},
    windows::{self, PassWindow},
};
use crate::{
    check::Need, error::Result, observations::ObservationsByGate, reference::agrees_with_header,
};

/// What the lake holds in a window.
pub(crate) struct LakeWindow {
    pub(crate) range: LedgerRange,
    pub(crate) contents: Contents,
    /// The `ledgers` rows in the window and on both sides of it that agree with their own headers.
    /// Ascending.
    pub(crate) heads: Vec<LedgerRow>,
}

/// A window's ledgers, less those that neither the lake nor the bucket has sound.
pub(crate) struct SoundWindow {
    pub(crate) range: LedgerRange,
    /// If not, it is read only for the contracts announced in it.
    pub(crate) is_checked: bool,
    /// Ascending.
    pub(crate) ledgers: Vec<SoundLedger>,
    /// The same ledgers as the sources see them.
    pub(crate) inputs: Vec<LedgerInput>,
}

impl SoundWindow {
    pub(crate) fn sequences(&self) -> RangeSet {
        self.ledgers.iter().map(|ledger| ledger.rows.sequence()).collect()
    }
}

pub(super) struct ReadWindow {
    pub(super) sound: Arc<SoundWindow>,
    /// The lake has its `ledgers` rows, with or without their bodies.
    pub(super) in_lake: bool,
    /// The lake's row for the ledger before the window.
    pub(super) head_before: Option<LedgerRow>,
    /// Of each ledger in the lake, ascending: the digest of its rows, and the stored one.
    pub(super) digests: Vec<(Hash, Hash)>,
    /// Each `ledgers` row with its entries in the index, ascending, if a gate needs those.
    pub(super) indexed: Vec<(LedgerRow, [IndexSum; 2])>,
    pub(super) seen: ObservationsByGate,
}

/// A repair or a retention run may be passing through, so findings must show up twice.
pub(super) async fn read(pass: Arc<Pass>, window: PassWindow) -> Result<ReadWindow> {
    let first = read_once(&pass, &window).await?;
    if !first.seen.has_defects() {
        return Ok(first);
    }
    drop(first.sound);
    let window = windows::with_index(&pass.context, window).await?;
    let mut second = read_once(&pass, &window).await?;
    second.seen.keep_persistent(&first.seen);
    Ok(second)
}

async fn read_once(pass: &Arc<Pass>, window: &PassWindow) -> Result<ReadWindow> {
    let context = &pass.context;
    let (lake, mut metas) =
        futures::try_join!(read_lake(context, window), read_bucket(context, window))?;
    let (mut seen, lake) = pass
        .on_worker(move |pass| {
            (pass.each_gate(|gate, seen| gate.check_lake(&pass.context, &lake, seen)), lake)
        })
        .await?;
    let head_before = lake.heads.into_iter().next().filter(|it| it.ledger < window.range.first());

    let unreadable: RangeSet = lake.contents.unreadable.iter().map(|it| it.ledger).collect();
    let heads =
        lake.contents.ledgers.iter().map(|rows| &rows.head).chain(&lake.contents.index_only);
    let mut indexed: Vec<_> =
        heads.filter_map(|it| Some((it.clone(), window.index_sums(it.ledger)?))).collect();
    indexed.sort_by_key(|(head, _)| head.ledger);
    let mut headers: BTreeMap<_, _> =
        lake.contents.index_only.into_iter().map(|head| (head.ledger, head)).collect();
    let mut stored: BTreeMap<_, _> =
        lake.contents.ledgers.into_iter().map(|rows| (rows.sequence(), rows)).collect();
    let present: BTreeSet<_> = stored
        .keys()
        .chain(headers.keys())
        .chain(metas.keys())
        .copied()
        .chain(unreadable.ledgers())
        .collect();
    let checks = present.into_iter().map(|ledger| {
        let is_unreadable = unreadable.contains(ledger);
        let rows = if is_unreadable { None } else { stored.remove(&ledger) };
        let header = headers.remove(&ledger);
        let indexed = window.indexed(ledger);
        let index_sums = window.index_sums(ledger);
        let meta = metas.remove(&ledger);
        let was_distrusted = seen.distrusts(ledger);
        pass.on_worker(move |pass| {
            let lake = rows.map(|rows| LakeCopy { digest: rows.digest(), rows });
            let digests = lake.as_ref().map(|it| (it.digest, it.rows.head.digest));
            let mut copies = LedgerCopies {
                ledger,
                lake,
                header,
                is_unreadable,
                indexed,
                index_sums,
                bucket: None,
            };
            if let Some(meta) = meta {
                copies.decode_bucket_copy(meta, &pass.context.decoder);
            }
            let seen = pass.each_gate(|gate, seen| gate.check_copies(&pass.context, &copies, seen));
            let sound = copies.into_sound(!was_distrusted && !seen.distrusts(ledger));
            let input =
                sound.as_ref().map(|it| LedgerInput::of(&it.rows, pass.context.source_needs));
            (seen, sound.zip(input), digests)
        })
    });
    let mut sound = Vec::new();
    let mut digests = Vec::new();
    for (of_ledger, ledger, digest) in try_join_all(checks).await? {
        seen.merge(of_ledger);
        sound.extend(ledger);
        digests.extend(digest);
    }

    let (ledgers, inputs) = sound.into_iter().unzip();
    let PassWindow { range, is_checked, kept, .. } = *window;
    let sound = Arc::new(SoundWindow { range, is_checked, ledgers, inputs });
    if is_checked {
        for (gate, check) in &pass.checks {
            check.check_window(context, &sound, seen.of(*gate)).await?;
        }
    }
    Ok(ReadWindow { sound, in_lake: kept.is_some(), head_before, digests, indexed, seen })
}

async fn read_lake(context: &PassContext, window: &PassWindow) -> Result<LakeWindow> {
    let range = window.range;
    let (Some(lake), Some(kept)) = (&context.lake, window.kept) else {
        return Ok(LakeWindow { range, contents: Contents::default(), heads: Vec::new() });
    };
    let contents = async {
        match kept {
            LakeKeep::All => lake.read_unchecked(range).await,
            LakeKeep::Index => lake.read_headers(range).await,
        }
    };
    let (contents, heads) =
        futures::try_join!(contents, lake.store().heads(range.with_neighbours()))?;
    let heads = heads.into_iter().filter_map(|head| head.row.ok());
    let heads = heads.filter(|head| agrees_with_header(head, &context.decoder.limits)).collect();
    Ok(LakeWindow { range, contents, heads })
}

/// The bucket is read if a gate asks for it, and for what the lake cannot supply.
async fn read_bucket(
    context: &PassContext,
    window: &PassWindow,
) -> Result<BTreeMap<LedgerSeq, UncheckedMeta>> {
    let is_needed = !window.is_whole() || (window.is_checked && context.needs(Need::BucketCopy));
    match &context.bucket {
        Some(bucket) if is_needed => Ok(bucket.read(window.range).await?),
        _ => Ok(BTreeMap::new()),
    }
}
