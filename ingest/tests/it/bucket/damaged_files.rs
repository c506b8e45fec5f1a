use ledgerproof_core::Limits;
use ledgerproof_ingest::bucket::{self, BucketOptions, Location};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    Ledgers, assert_refused, bare, base64, batch, bomb, gzip, joined, open_file, part, read_all,
    record, rpc_ledger, rpc_reply, sample, write, zstd,
};

type Change = fn(&[u8]) -> Vec<u8>;

/// Only the ledgers in `lost` are lost, each with an error that has these words.
async fn check(saved: impl AsRef<[u8]>, all: &Ledgers, lost: &[u32], words: &str) {
    let bucket = open_file("ledgers.dat", saved.as_ref()).await;
    let bucket = bucket.unwrap_or_else(|error| panic!("{words}: {error:?}"));
    let (held, errors) = read_all(&*bucket).await;
    assert_eq!(errors.keys().copied().collect::<Vec<_>>(), lost, "{words}: {errors:?}");
    assert!(errors.values().all(|error| error.contains(words)), "{words}: {errors:?}");
    assert!(held.iter().eq(all.iter().filter(|(ledger, _)| !lost.contains(ledger))), "{words}");
}

/// The ledgers, with one of them replaced.
fn with(all: &Ledgers, ledger: u32, change: impl Fn(&[u8]) -> Vec<u8>) -> Ledgers {
    let mut changed = all.clone();
    changed.insert(ledger, change(&all[&ledger]).into());
    changed
}

fn lines(ledgers: &Ledgers) -> Vec<u8> {
    joined(ledgers, |_, xdr| base64(xdr) + "\n")
}

#[tokio::test]
async fn a_damaged_ledger_costs_only_itself_in_every_form() {
    let Some(all) = sample() else { return };
    let changes: [Change; 3] = [
        |xdr| xdr[..xdr.len() / 2].to_vec(),
        |xdr| [&xdr[..500], &vec![0xEE; xdr.len() - 500]].concat(),
        |xdr| vec![0xEE; xdr.len()],
    ];
    for (ledger, change) in [7, 10].into_iter().flat_map(|it| changes.map(|change| (it, change))) {
        let damaged = with(&all, ledger, change);
        let records = joined(&damaged, |_, xdr| record(xdr));
        let reply = rpc_reply(&damaged).into_bytes();
        for saved in [bare(&damaged), batch(&damaged), records, lines(&damaged), reply] {
            check(saved, &all, &[ledger], "ledgers.dat").await;
        }
    }
}

#[tokio::test]
async fn a_truncated_file_loses_only_its_end() {
    let Some(all) = sample() else { return };
    let all = part(&all, 5, 10);
    let objects = joined(&all, |ledger, _| zstd(&batch(&part(&all, ledger, ledger))));
    let records = joined(&all, |_, xdr| record(xdr));
    let reply = rpc_reply(&all).into_bytes();
    for saved in [bare(&all), batch(&all), records, lines(&all), reply, objects, gzip(&bare(&all))]
    {
        check(&saved[..saved.len() - 200], &all, &[10], "truncated").await;
    }
    let announced = batch(&all);
    check(&announced[..batch(&part(&all, 5, 8)).len()], &all, &[9, 10], "truncated").await;
}

#[tokio::test]
async fn damaged_text_costs_only_the_ledger_that_it_is_in() {
    let Some(all) = sample() else { return };
    let spoil = |ledger, line: String, by: &str| {
        let line = if ledger == 7 { [&line[..900], by, &line[901..]].concat() } else { line };
        line + "\n"
    };
    check(joined(&all, |n, xdr| spoil(n, base64(xdr), "!")), &all, &[7], "truncated").await;
    for by in ["!", "\"", "\n"] {
        check(joined(&all, |n, xdr| spoil(n, rpc_ledger(n, xdr), by)), &all, &[7], "JSON").await;
    }
    let mislabelled = joined(&all, |n, xdr| rpc_ledger(n, if n == 7 { &all[&8] } else { xdr }));
    check(mislabelled, &all, &[7], "ledger 8 stands in the place of ledger 7").await;
}

#[tokio::test]
async fn two_different_ledgers_of_one_number_are_refused() {
    let Some(all) = sample() else { return };
    let other = with(&part(&all, 7, 7), 7, |xdr| [&xdr[..100], &[!xdr[100]], &xdr[101..]].concat());
    check([bare(&all), bare(&other)].concat(), &all, &[7], "two different ledgers").await;
    check([lines(&other), lines(&all), lines(&all)].concat(), &all, &[7], "two different").await;
}

#[tokio::test]
async fn damage_that_has_no_ledger_to_stand_for_refuses_the_file() {
    let Some(all) = sample() else { return };
    assert_refused(open_file("x", &all[&7][..200]).await, "Damaged", "truncated");
    assert_refused(
        open_file("x", base64(&all[&7][..200]).as_bytes()).await,
        "Damaged",
        "truncated",
    );
    assert_refused(open_file("x", &zstd(&batch(&all))[..200]).await, "Damaged", "truncated");
    let between = [&all[&5][..], &all[&6], &[0xEE; 40], &all[&7], &all[&8]].concat();
    assert_refused(open_file("x", &between).await, "Damaged", "not a ledger");
    let mut wrong_checksum = gzip(&bare(&all));
    let checksum = wrong_checksum.len() - 8;
    wrong_checksum[checksum] ^= 1;
    assert_refused(open_file("x", &wrong_checksum).await, "Damaged", "does not decompress");
}

#[tokio::test]
async fn any_damage_refuses_a_file_with_a_galexie_name() {
    let Some(all) = sample() else { return };
    let right = batch(&part(&all, 7, 7));
    let cases = [
        (zstd(&batch(&part(&all, 8, 8))), "the name says 7, the content 8"),
        (zstd(&right)[..500].to_vec(), "truncated"),
        (zstd(&[&right[..], &[0; 4]].concat()), "not a ledger"),
        (Vec::new(), "truncated"),
    ];
    for (saved, words) in cases {
        let (held, lost) =
            read_all(&*open_file("FFFFFFF8--7.xdr.zst", &saved).await.unwrap()).await;
        assert!(held.is_empty() && lost.len() == 1 && lost[&7].contains(words), "{lost:?}");
    }
}

#[tokio::test]
async fn a_bomb_is_refused_by_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let limits = Limits { ledger_bytes: 1 << 20, ..Limits::default() };
    let options = BucketOptions { limits, ..BucketOptions::default() };
    let in_json = [zstd(br#"{"metadataXdr":""#), bomb(b'A')].concat();
    for saved in [bomb(0), bomb(b' '), bomb(b'A'), in_json, base64(&bomb(0)).into_bytes()] {
        let location = Location::Path(write(folder.path(), "bomb", saved));
        assert_refused(bucket::open(&location, &options).await, "Damaged", "max-ledger-bytes");
    }
}

#[tokio::test]
async fn random_damage_never_loses_a_ledger_silently() {
    let Some(all) = sample() else { return };
    let all = part(&all, 5, 9);
    let records = joined(&all, |_, xdr| record(xdr));
    let forms = [bare(&all), batch(&all), records, lines(&all), rpc_reply(&all).into_bytes()];
    let mut random = ChaCha8Rng::seed_from_u64(7);
    for (round, form) in forms.iter().cycle().take(300).enumerate() {
        let mut saved = form.clone();
        let at = random.random_range(0..saved.len());
        saved[at] ^= 1 << random.random_range(0..8);
        let Ok(bucket) = open_file("x", &saved).await else { continue };
        let (held, lost) = read_all(&*bucket).await;
        assert!(held.len() == all.len() || !lost.is_empty(), "round {round}, byte {at}");
    }
}
