//! `ingest --follow`, on a folder that grows.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
};

use ledgerproof_containers::testing::eventually;
use ledgerproof_containers::{Service, Stack};
use serde_json::{Value, json};

use crate::support::{Indexer, Process, object_key};

const FOLLOW: [&str; 5] = ["ingest", "live", "--follow", "--poll-ms", "20"];

/// A bucket named `live`, into which a test copies the objects of the generated `chain`.
struct Live<'a>(&'a Indexer);

impl<'a> Live<'a> {
    fn new(indexer: &'a Indexer, ledgers: u32) -> Self {
        indexer.generate(ledgers);
        let live = Self(indexer);
        fs::create_dir_all(live.object("live", 1024).parent().unwrap()).unwrap();
        fs::copy(indexer.dir().join("chain/.config.json"), indexer.dir().join("live/.config.json"))
            .unwrap();
        live
    }

    fn object(&self, bucket: &str, ledger: u32) -> PathBuf {
        self.0.dir().join(bucket).join(object_key(ledger))
    }

    fn publish(&self, ledgers: impl IntoIterator<Item = u32>) {
        for ledger in ledgers {
            fs::hard_link(self.object("chain", ledger), self.object("live", ledger)).unwrap();
        }
    }

    /// Waits until a store has this many ledgers.
    #[track_caller]
    fn expect(&self, follower: &mut Process, store: &str, count: u32) {
        let sql = "SELECT count(DISTINCT ledger) AS n FROM ledgers";
        eventually(&format!("the {store} store has {count} ledgers"), || {
            assert!(follower.is_running(), "{}", follower.log());
            (self.0.sql(store, sql)[0]["n"] == count).then_some(())
        });
    }

    fn undisturbed_digest(&self) -> String {
        let plain = Indexer::new();
        plain.ok(&["ingest", &crate::support::text(&self.0.dir().join("chain"))]);
        plain.digest()
    }
}

fn status_when(indexer: &Indexer, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(what, || Some(indexer.json(&["status", "--format", "json"])).filter(&holds))
}

fn get(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let mut reply = String::new();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn it_tails_fills_from_the_archive_waits_out_a_hole_and_stops_cleanly() {
    let indexer = Indexer::new();
    let live = Live::new(&indexer, 40);
    live.publish(1040..=1049);
    // The archive overlaps the live bucket, and ends before the hole.
    fs::create_dir_all(live.object("archive", 1024).parent().unwrap()).unwrap();
    for ledger in 1024..=1044 {
        fs::hard_link(live.object("chain", ledger), live.object("archive", ledger)).unwrap();
    }
    let extra = ["--archive", "archive", "--metrics-listen", "127.0.0.1:0", "--verify-every", "2s"];
    let mut follower = indexer.spawn(&[&FOLLOW[..], &extra].concat());
    let address = follower.wait_for_log("metrics are at http://").replace("/metrics", "");
    live.expect(&mut follower, "served", 26);
    status_when(&indexer, "the bucket counts as stopped", |it| it["condition"] == "bucket_stopped");

    live.publish(1052..=1063);
    follower.wait_for_log("the bucket has a hole at 1050-1051");
    status_when(&indexer, "the hole shows, and nothing else is amiss", |it| {
        it["bucket"]["holes"] == 2
            && it["lake"]["missing"] == json!([{"first": 1050, "last": 1051}])
            && it["condition"] == "live"
    });
    live.publish(1050..=1051);
    status_when(&indexer, "all is verified", |it| {
        it["verdict"]["lake"]["complete_through"] == 1063
    });

    assert!(
        get(&address, "/healthz").contains(" 200 ") && get(&address, "/readyz").contains(" 200 ")
    );
    let metrics = eventually("the metrics show the verdict", || {
        Some(get(&address, "/metrics")).filter(|it| it.contains("ledgerproof_verification_ok 1"))
    });
    assert!(metrics.contains("ledgerproof_newest_ledger 1063"), "{metrics}");
    let rules = include_str!("../../../deploy/alerts.yml");
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for metric in words.filter(|word| word.starts_with("ledgerproof_")) {
        assert!(metrics.contains(&format!("# TYPE {metric} ")), "an alert reads {metric}");
    }

    follower.terminate().exits(0);
    indexer.ok(&["ingest", "chain"]);
    assert_eq!(indexer.digest(), live.undisturbed_digest());
}

#[test]
fn verify_finds_nothing_while_a_new_ledger_is_written_or_just_after() {
    let indexer = Indexer::new();
    let live = Live::new(&indexer, 8);
    live.publish(1024..=1025);
    let mut follower = indexer.spawn(&FOLLOW);
    live.expect(&mut follower, "lake", 2);
    live.expect(&mut follower, "served", 2);
    for ledger in 1026..=1031 {
        live.publish([ledger]);
        indexer.ok(&["verify", "--gate", "chain"]);
        live.expect(&mut follower, "lake", ledger - 1023);
        indexer.ok(&["verify"]);
    }
    follower.terminate().exits(0);
}

#[test]
fn status_tells_that_we_are_behind() {
    let indexer = Indexer::new();
    let chain = indexer.generate(20);
    indexer.ok(&["ingest", &chain, "--to", "1033"]);
    assert!(indexer.ok(&["status"]).contains("not following"));
    assert!(indexer.ok(&["status", &chain]).contains("we are behind"));
    indexer.ok(&["ingest", &chain]);
    assert!(indexer.ok(&["status", &chain]).contains("the bucket has stopped"));
}

#[test]
fn either_store_keeps_up_while_the_other_is_down_and_then_catches_up() {
    let indexer = Indexer::unconfigured();
    let live = Live::new(&indexer, 30);
    let stack = Stack::at(&indexer.dir().join(".ledgerproof"));
    live.publish(1024..=1033);
    let mut follower = indexer.spawn(&FOLLOW);
    live.expect(&mut follower, "lake", 10);
    live.expect(&mut follower, "served", 10);

    let outages =
        [(Service::Lake, "served", "lake", 1034), (Service::Served, "lake", "served", 1044)];
    for (victim, survivor, laggard, first) in outages {
        stack.kill(victim).unwrap();
        live.publish(first..first + 10);
        live.expect(&mut follower, survivor, first + 10 - 1024);
        stack.up(&[victim]).unwrap();
        live.expect(&mut follower, laggard, first + 10 - 1024);
    }
    let log = follower.terminate().exits(0).logs(&["carrying on without it", "is back"]).stderr;
    assert_eq!(indexer.digest(), live.undisturbed_digest(), "{log}");
    indexer.ok(&["verify", "live"]);
    stack.down().unwrap();
}

#[test]
fn xdr_from_a_newer_protocol_stops_the_tail_and_says_to_upgrade() {
    let indexer = Indexer::new();
    let live = Live::new(&indexer, 3);
    live.publish(1024..=1025);
    let mut follower = indexer.spawn(&FOLLOW);
    live.expect(&mut follower, "served", 2);
    let mut batch = zstd::decode_all(fs::File::open(live.object("chain", 1026)).unwrap()).unwrap();
    // The version of the ledger's meta follows the batch's start, end and count.
    batch[15] = 9;
    fs::write(live.object("chain", 1026), zstd::encode_all(&batch[..], 1).unwrap()).unwrap();
    live.publish([1026]);
    follower.wait().exits(1).logs(&["ledger 1026", "Upgrade ledgerproof"]);
}

#[test]
fn what_the_bucket_trimmed_while_nothing_followed_is_a_hole_until_it_is_forgotten() {
    let indexer = Indexer::new();
    let live = Live::new(&indexer, 12);
    indexer.ok(&["ingest", "chain", "--to", "1026"]);
    live.publish(1032..=1035);
    let mut follower = indexer.spawn(&FOLLOW);
    follower.wait_for_log("the bucket has a hole at 1027-1031");
    live.expect(&mut follower, "lake", 7);
    live.expect(&mut follower, "served", 7);
    follower.terminate().exits(0);

    indexer.ok(&["repair", "--forget", "--from", "1027", "--to", "1031", "--write"]);
    let asked = indexer.ok(&["repair", "--forget", "--from", "2", "--to", "9999"]);
    assert!(asked.contains("lack nothing"), "{asked}");
    indexer.ok(&["verify", "chain"]);
}

#[test]
fn it_names_what_it_cannot_derive_again_while_it_runs_and_when_it_stops() {
    let indexer = Indexer::new().with("LEDGERPROOF_LAKE", "none");
    let live = Live::new(&indexer, 6);
    indexer.ok(&["ingest", "chain", "--to", "1026"]);
    live.publish(1028..=1029);
    let mut follower =
        indexer.spawn(&[&FOLLOW[..], &["--from", "1028", "--watch", "native"]].concat());
    follower.wait_for_log("ledgers 1024-1026 are stale, and neither the lake nor a bucket");
    live.expect(&mut follower, "served", 5);
    follower.terminate().exits(0).logs(&["ledgers 1024-1026 are left stale"]);
}

#[test]
fn a_stop_that_a_frozen_lake_holds_up_still_names_what_is_stale() {
    let indexer = Indexer::new();
    let live = Live::new(&indexer, 6);
    indexer.ok(&["ingest", "chain", "--to", "1026"]);
    indexer.sql("served", "UPDATE coverage SET stale = true");
    live.publish(1027..=1027);
    // It accepts connections, and never answers.
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let frozen = format!("http://{}/lake", frozen.local_addr().unwrap());
    let mut follower =
        indexer.spawn(&[&FOLLOW[..], &["--from", "1027", "--lake", &frozen]].concat());
    live.expect(&mut follower, "served", 4);
    follower.terminate().exits(0).logs(&["without waiting longer", "1024-1026 are left stale"]);
}

#[test]
fn a_follower_with_no_range_names_the_gaps_in_its_bucket() {
    let indexer = Indexer::without_lake();
    let chain = indexer.generate(8);
    for ledger in [1026, 1027] {
        fs::remove_file(PathBuf::from(&chain).join(object_key(ledger))).unwrap();
    }
    let mut follower = indexer.spawn(&["ingest", &chain, "--follow"]);
    assert!(follower.wait_for_log("the bucket has gaps").ends_with("1026-1027"));
}
