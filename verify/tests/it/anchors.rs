//! Trusted hashes and history archives.

use std::{
    fs,
    io::Write,
    path::Path,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Path as UrlPath, http::StatusCode, routing::get};
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{Hash, LedgerSeq, Network, RangeSet, consensus::Validators};
use ledgerproof_fixtures::{LedgerParts, encode};
use ledgerproof_ingest::{
    Anchor, Error,
    archive::{Archive, ArchiveError, ArchiveLocation, ArchiveOptions},
};
use ledgerproof_verify::{VerifyError, VerifyOptions, VerifyReport, parse_anchor, verify};
use stellar_xdr::LedgerCloseMeta;
use tempfile::TempDir;

use crate::{
    corpus::ingested,
    support::{FIRST, Folder, World, assert_ok, blamed, block_on, forged, range, small_chain},
};

/// The checkpoint that begins at [`FIRST`].
const CHECKPOINT: &str = "ledger/00/00/04/ledger-0000043f.xdr.gz";
const STATE: &str = ".well-known/stellar-history.json";

fn trusting(ledger: &LedgerCloseMeta) -> VerifyOptions {
    let entry = ledger.header();
    let trusted = format!("{}:{}", entry.header.ledger_seq, Hash(entry.hash.0));
    VerifyOptions { trusted: vec![parse_anchor(&trusted).unwrap()], ..VerifyOptions::default() }
}

async fn archived_at(place: &str) -> VerifyOptions {
    let archive = Archive::open(&[place.parse().unwrap()], &ArchiveOptions::default()).await;
    VerifyOptions { history_archive: Some(archive.unwrap()), ..VerifyOptions::default() }
}

async fn refusal(world: &World, place: &str) -> ArchiveError {
    let archive = match Archive::open(&[place.parse().unwrap()], &ArchiveOptions::default()).await {
        Ok(archive) => archive,
        Err(error) => return error,
    };
    let options = VerifyOptions { history_archive: Some(archive), ..VerifyOptions::default() };
    match verify(world.pipeline(), None, &options, &|_| ()).await {
        Err(VerifyError::Ingest(Error::Archive(error))) => error,
        _ => panic!("the archive was not refused"),
    }
}

fn write_checkpoint(root: &Path, ledgers: &[LedgerCloseMeta]) {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for record in ledgers.iter().map(|ledger| encode(ledger.header())) {
        gzip.write_all(&(u32::try_from(record.len()).unwrap() | 1 << 31).to_be_bytes()).unwrap();
        gzip.write_all(&record).unwrap();
    }
    fs::create_dir_all(root.join(CHECKPOINT).parent().unwrap()).unwrap();
    fs::write(root.join(CHECKPOINT), gzip.finish().unwrap()).unwrap();
}

fn anchored(report: &VerifyReport) -> RangeSet {
    report.verdict.as_ref().unwrap().anchored.clone()
}

#[test]
fn a_trusted_hash_anchors_what_links_up_to_it_and_exposes_a_forged_tip() {
    block_on(async {
        let real = small_chain(5);
        let world = World::of(&[&real[..4], &[forged(&real[4])]].concat()).await;
        let report = world.verify(&trusting(&real[2])).await;
        assert_ok(&report);
        assert_eq!(anchored(&report), range(FIRST, FIRST + 2).into());

        let report = world.verify(&trusting(&real[4])).await;
        assert_eq!(blamed(&report, "chain"), range(FIRST + 4, FIRST + 4).into());
        assert_eq!(anchored(&report), range(FIRST, FIRST + 2).into());

        let unstored = Anchor { ledger: LedgerSeq(FIRST + 9), hash: Hash::default() };
        assert!(
            !world
                .verify(&VerifyOptions { trusted: vec![unstored], ..VerifyOptions::default() })
                .await
                .ok()
        );
    });
}

#[test]
fn an_archive_is_read_from_a_folder_or_a_url() {
    block_on(async {
        let chain = small_chain(66);
        let dir = TempDir::new().unwrap();
        let world = World::of(&chain[62..]).await;
        write_checkpoint(dir.path(), &chain[..64]);
        let root = dir.path().to_owned();
        let file = move |UrlPath(file): UrlPath<String>| async move {
            fs::read(root.join(file)).map_err(|_| StatusCode::NOT_FOUND)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://me:secret@{}/core", listener.local_addr().unwrap());
        let app = Router::new().route("/core/{*file}", get(file));
        tokio::spawn(async { axum::serve(listener, app).await });

        // The last two ledgers are in a checkpoint that is not published yet.
        let report = world.verify_alone(&archived_at(&url).await).await;
        assert_ok(&report);
        assert_eq!(anchored(&report), range(FIRST + 62, FIRST + 63).into());

        assert!(!report.to_string().contains("secret"));

        let folder = archived_at(dir.path().to_str().unwrap()).await;
        write_checkpoint(dir.path(), &[forged(&chain[63])]);
        assert_eq!(
            blamed(&world.verify_alone(&folder).await, "chain"),
            range(FIRST + 63, FIRST + 63).into()
        );

        fs::write(dir.path().join(CHECKPOINT), "<html>").unwrap();
        let damaged = refusal(&world, dir.path().to_str().unwrap()).await;
        assert!(matches!(damaged, ArchiveError::Damaged { .. }), "{damaged}");
        assert!(matches!(refusal(&world, "no/such/folder").await, ArchiveError::Unusable { .. }));
    });
}

/// An archive on loopback that gives each file as `answer` says.
async fn serve_archive(
    answer: impl Fn(&str) -> Result<Vec<u8>, StatusCode> + Clone + Send + Sync + 'static,
) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://me:secret@{}", listener.local_addr().unwrap());
    let file = move |UrlPath(file): UrlPath<String>| std::future::ready(answer(&file));
    tokio::spawn(async { axum::serve(listener, Router::new().route("/{*file}", get(file))).await });
    url
}

fn state(current_ledger: u32) -> Vec<u8> {
    format!(r#"{{"version": 1, "currentLedger": {current_ledger}}}"#).into_bytes()
}

#[test]
fn an_archive_that_is_behind_means_wait_and_one_that_is_forbidden_or_none_is_an_error() {
    type Answer = fn(&str) -> Result<Vec<u8>, StatusCode>;
    block_on(async {
        let world = World::of(&small_chain(2)).await;
        let unanchored: [(Answer, &str); 2] = [
            (
                |file| {
                    if file == STATE { Ok(state(FIRST - 1)) } else { Err(StatusCode::FORBIDDEN) }
                },
                "wait: the archive has only reached 1023",
            ),
            (
                |file| if file == STATE { Ok(state(2_047)) } else { Err(StatusCode::NOT_FOUND) },
                "use another archive",
            ),
        ];
        for (answer, mend) in unanchored {
            let report = world.verify_alone(&archived_at(&serve_archive(answer).await).await).await;
            let mends: Vec<_> = report.findings().map(|(_, it)| it.mend.as_str()).collect();
            assert_eq!(mends, [mend]);
        }
        let unusable: [(Answer, &str); 5] = [
            (
                |_| Err(StatusCode::NOT_FOUND),
                "no such file, nor a .well-known/stellar-history.json",
            ),
            (|_| Err(StatusCode::FORBIDDEN), "access is forbidden"),
            (
                |file| if file == STATE { Ok(state(2_047)) } else { Err(StatusCode::FORBIDDEN) },
                "0000043f.xdr.gz: access is forbidden",
            ),
            (|_| Ok(b"<html>".into()), "it is not JSON with a currentLedger"),
            (
                |_| Ok(br#"{"currentLedger": 2047, "networkPassphrase": "Another"}"#.into()),
                "it is of the network",
            ),
        ];
        for (answer, expected) in unusable {
            let message = refusal(&world, &serve_archive(answer).await).await.to_string();
            assert!(message.starts_with("cannot use http://127.0.0.1"), "{message}");
            assert!(message.contains(expected) && !message.contains("secret"), "{message}");
        }
    });
}

#[test]
fn a_busy_archive_is_asked_again_for_the_newest_checkpoint_that_it_has_published() {
    block_on(async {
        let chain = small_chain(66);
        let world = World::of(&chain[62..]).await;
        let dir = TempDir::new().unwrap();
        write_checkpoint(dir.path(), &chain[..64]);
        let checkpoint = fs::read(dir.path().join(CHECKPOINT)).unwrap();
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&asked);
        let url = serve_archive(move |file| {
            let mut log = log.lock().unwrap();
            log.push(file.to_owned());
            match file {
                _ if log.len() % 3 != 0 => Err(StatusCode::SERVICE_UNAVAILABLE),
                STATE => Ok(state(FIRST + 63)),
                CHECKPOINT => Ok(checkpoint.clone()),
                _ => Err(StatusCode::NOT_FOUND),
            }
        });
        let report = world.verify_alone(&archived_at(&url.await).await).await;
        assert_ok(&report);
        assert_eq!(anchored(&report), range(FIRST + 62, FIRST + 63).into());
        let buckets = "history/00/00/04/history-0000043f.json";
        assert_eq!(*asked.lock().unwrap(), [[STATE; 3], [CHECKPOINT; 3], [buckets; 3]].concat());
    });
}

#[test]
fn testnets_own_archive_anchors_its_ledgers() {
    let Some(archive) = corpus().map(|corpus| corpus.join("history-archive")) else { return };
    block_on(async {
        let world =
            ingested(Folder::at(&archive.join("ledgers-it-covers")).await, Network::testnet())
                .await;
        let options = archived_at(archive.to_str().unwrap()).await;

        // This copy has no votes.
        let signed = VerifyOptions { validators: Some(Validators::testnet()), ..options.clone() };
        let report = world.verify(&signed).await;
        assert!(!report.ok() && anchored(&report).is_empty(), "{report}");
        assert!(report.to_string().contains("it has no votes"), "{report}");

        let report = world.verify(&options).await;
        assert_ok(&report);
        assert!(report.to_string().contains("no votes to anchor them"), "{report}");
        assert!(anchored(&report).is_empty(), "{report}");
        assert!(world.pipeline().anchors().within(range(1, 5_000)).await.unwrap().is_empty());

        let with_votes = archive.with_file_name("archives").join("testnet-2025");
        let mut options = archived_at(with_votes.to_str().unwrap()).await;
        options.range = range(4_478, 4_478);
        assert_eq!(anchored(&world.verify(&options).await).to_string(), "4478");
    });
}

#[test]
fn malformed_anchors_are_refused() {
    for text in ["", "5", "5:abc", &format!("x:{}", Hash::default())] {
        assert!(parse_anchor(text).is_err(), "{text}");
    }
    let refused = "ftp://me:secret@host".parse::<ArchiveLocation>().unwrap_err();
    assert!(!refused.contains("secret"), "{refused}");
}
