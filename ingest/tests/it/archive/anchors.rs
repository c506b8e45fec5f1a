use std::{fs, path::Path};

use futures::TryStreamExt;
use ledgerproof_core::{
    LedgerSeq, Limits,
    consensus::{ArchivedLedger, Header, Validators},
    xdr,
};
use ledgerproof_fixtures::encode;
use ledgerproof_ingest::archive::{Archive, ArchiveError, checkpoint_of};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stellar_xdr::{
    LedgerHeaderHistoryEntry, ReadXdr, ScpHistoryEntry, ScpStatementPledges, WriteXdr,
};
use tempfile::TempDir;

use super::{gzip, marked, open, range, read_records, real, write};

const KINDS: [&str; 4] = ["ledger", "transactions", "results", "scp"];
/// Of the archive of 2017.
const FIRST: u32 = 11_999_936;

/// SDF's three keys, which were the quorum in 2017 and are still on the list.
fn sdf() -> Validators {
    let key = "GCM6QMP3DLRPTAZW2UZPCPX2LF3SXWXKPMP3GKFZBDSF3QZGV2G5QSTK".parse().unwrap();
    let pubnet = Validators::pubnet();
    let quorum = pubnet.quorum.inner.iter().find(|it| it.keys.contains(&key)).unwrap().clone();
    Validators { name: "sdf".to_owned(), quorum, ..pubnet }
}

fn file(kind: &str, ledger: u32) -> String {
    let name = format!("{:08x}", checkpoint_of(LedgerSeq(ledger)).0);
    format!("{kind}/{}/{}/{}/{kind}-{name}.xdr.gz", &name[..2], &name[2..4], &name[4..6])
}

/// The first two checkpoints of 2017.
fn copy() -> Option<TempDir> {
    let from = real("pubnet-2017")?;
    let copy = TempDir::new().unwrap();
    for name in KINDS.iter().flat_map(|kind| [file(kind, FIRST), file(kind, FIRST + 64)]) {
        write(&copy.path().join(&name), &fs::read(from.join(&name)).unwrap());
    }
    Some(copy)
}

fn edit<T: ReadXdr + WriteXdr>(path: &Path, change: impl FnMut(&mut T)) {
    let decode = |record: &Vec<u8>| xdr::decode(record, &Limits::default()).unwrap();
    let mut entries: Vec<T> = read_records(path).iter().map(decode).collect();
    entries.iter_mut().for_each(change);
    write(path, &gzip(&marked(&entries.iter().map(encode).collect::<Vec<_>>())));
}

async fn first_checkpoint(archive: &Archive) -> Result<Vec<ArchivedLedger>, ArchiveError> {
    let wanted = range(FIRST, FIRST + 63);
    archive.anchored(wanted, &sdf()).await?.ledgers(wanted).try_collect().await
}

#[tokio::test]
async fn every_real_checkpoint_is_anchored_and_has_its_sets_and_results() {
    let archives =
        [("pubnet-2017", sdf(), FIRST, 83), ("testnet-2025", Validators::testnet(), 1, 11_300)];
    for (name, validators, first, transactions) in archives {
        let Some(folder) = real(name) else { return };
        let archive = open(&[&folder]).await;
        let tip = archive.tip().unwrap();
        for checkpoint in range(first, tip.0 - 1).chunks(64) {
            let anchored = archive.anchored(checkpoint, &validators).await.unwrap();
            assert_eq!(anchored.anchor.ledger, checkpoint.last());
        }
        let all = range(first, tip.0 - 1);
        let anchored = archive.anchored(all, &validators).await.unwrap();
        let count = |(ledgers, txs), it: ArchivedLedger| async move {
            assert_eq!(it.header.ledger(), LedgerSeq(first + ledgers));
            Ok((ledgers + 1, txs + it.transactions.len()))
        };
        let (ledgers, txs) = anchored.ledgers(all).try_fold((0, 0), count).await.unwrap();
        assert_eq!((u64::from(ledgers), txs), (all.len(), transactions));

        let newest = archive.newest_anchored(tip, &validators).await.unwrap();
        assert_eq!(newest.anchor, anchored.anchor);
        let error = archive.anchored(range(tip.0, tip.0), &validators).await.unwrap_err();
        assert!(error.to_string().contains("has only reached"), "{error}");
    }
}

#[tokio::test]
async fn protocol_24_has_empty_sets_of_its_own() {
    let Some(flat) = real("testnet-p24") else { return };
    let copy = TempDir::new().unwrap();
    for name in KINDS.iter().flat_map(|kind| [file(kind, 1), file(kind, 64)]) {
        let stored = fs::read(flat.join(Path::new(&name).file_name().unwrap())).unwrap();
        write(&copy.path().join(name), &stored);
    }
    let all = range(1, 126);
    let anchored = open(&[copy.path()]).await.anchored(all, &Validators::testnet()).await.unwrap();
    assert_eq!(anchored.ledgers(all).try_collect::<Vec<_>>().await.unwrap().len(), 126);
}

#[tokio::test]
async fn votes_are_pooled_and_too_few_anchor_nothing() {
    let Some((one, other)) = copy().zip(copy()) else { return };
    for (folder, kept) in [(&one, 0), (&other, 1)] {
        edit(&folder.path().join(file("scp", FIRST + 64)), |entry| {
            let ScpHistoryEntry::V0(entry) = entry;
            let mut votes = entry.ledger_messages.messages.to_vec();
            votes.retain(|vote| !matches!(vote.statement.pledges, ScpStatementPledges::Prepare(_)));
            entry.ledger_messages.messages = [votes.remove(kept)].try_into().unwrap();
        });
    }
    let twice = first_checkpoint(&open(&[one.path(), one.path()]).await).await.unwrap_err();
    assert!(matches!(twice, ArchiveError::NotAnchored { has_votes: true, .. }), "{twice}");
    assert!(twice.to_string().contains("1 counted, 1 repeated."), "{twice}");
    let pooled = open(&[one.path(), other.path()]).await;
    assert_eq!(first_checkpoint(&pooled).await.unwrap().len(), 64);

    let strangers = Validators { quorum: Validators::testnet().quorum, ..sdf() };
    let error = pooled.anchored(range(FIRST, FIRST), &strangers).await.unwrap_err();
    assert!(error.to_string().contains("by keys that are not on the list"), "{error}");

    fs::remove_dir_all(one.path().join("scp")).unwrap();
    let none = first_checkpoint(&open(&[one.path()]).await).await.unwrap_err();
    assert!(matches!(none, ArchiveError::NotAnchored { has_votes: false, .. }), "{none}");
}

/// Every later header keeps its signed value, and gets the forged chain's previous hash.
#[tokio::test]
async fn a_forged_header_is_refused_however_the_later_ones_are_linked_to_it() {
    for (relinked, expected) in [(1, "does not lead to what"), (2, "contradicts the validators")] {
        let Some(copy) = copy() else { return };
        let mut previous = None;
        for checkpoint in [FIRST, FIRST + 64].into_iter().take(relinked) {
            let forge = |entry: &mut LedgerHeaderHistoryEntry| {
                match previous.take() {
                    Some(hash) => entry.header.previous_ledger_hash = hash,
                    None => entry.header.total_coins += 1,
                }
                entry.hash = Header::new(entry.header.clone()).hash.0.into();
                previous = Some(entry.hash.clone());
            };
            edit(&copy.path().join(file("ledger", checkpoint)), forge);
        }
        let error = open(&[copy.path()]).await.anchored(range(FIRST, FIRST + 70), &sdf()).await;
        let error = error.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_damaged_or_withheld_record_is_refused_or_changes_nothing() {
    let Some(copy) = copy() else { return };
    let archive = open(&[copy.path()]).await;
    let honest = first_checkpoint(&archive).await.unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut refused = 0;
    for kind in KINDS.iter().cycle().take(60) {
        let path = copy.path().join(file(kind, if *kind == "scp" { FIRST + 64 } else { FIRST }));
        let whole = fs::read(&path).unwrap();
        let mut records = read_records(&path);
        let index = random.random_range(0..records.len());
        if random.random_bool(0.7) {
            let at = random.random_range(0..records[index].len());
            records[index][at] ^= 1 << random.random_range(0..8);
        } else {
            records.remove(index);
        }
        write(&path, &gzip(&marked(&records)));
        match first_checkpoint(&archive).await {
            Ok(read) => assert!(read == honest, "{kind}, record {index}"),
            Err(_) => refused += 1,
        }
        write(&path, &whole);
    }
    assert!(refused > 30, "{refused}");
}
