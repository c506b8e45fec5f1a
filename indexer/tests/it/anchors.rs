//! Hashes from the validators' votes.

use ledgerproof_containers::testing::corpus;

use crate::support::{Indexer, text};

const SDF: &str = r#"
NETWORK_PASSPHRASE="Public Global Stellar Network ; September 2015"
[QUORUM_SET]
THRESHOLD_PERCENT=66
VALIDATORS=[
  "GCGB2S2KGYARPVIA37HYZXVRM2YZUEXA6S33ZU5BUDC6THSB62LZSTYH sdf1",
  "GCM6QMP3DLRPTAZW2UZPCPX2LF3SXWXKPMP3GKFZBDSF3QZGV2G5QSTK sdf2",
  "GABMKJM6I25XI4K7U6XWMULOUQIQ27BCTMLS6BYYSOWKTBUXVRJSXHYQ sdf3",
]
"#;

#[test]
fn anchor_prints_a_hash_only_under_a_quorum_of_the_chosen_list() {
    let Some(archives) = corpus().map(|corpus| corpus.join("archives")) else { return };
    let [pubnet, testnet] = ["pubnet-2017", "testnet-2025"].map(|it| text(&archives.join(it)));
    let indexer = Indexer::unconfigured();
    let sdf = text(&indexer.write("stellar-core.cfg", SDF));

    let newest = indexer.run(&["anchor", &testnet]).exits(0).logs(&["the list testnet"]).stdout;
    assert!(newest.starts_with("10046:") && newest.trim().len() == 70, "{newest}");
    let named = ["anchor", &pubnet, "--ledger", "11,999,999", "--validators", &sdf];
    let answer = indexer.json(&[&named[..], &["--format", "json"]].concat());
    assert_eq!(indexer.ok(&named), format!("11999999:{}\n", answer["hash"].as_str().unwrap()));
    assert_eq!(answer["anchor"]["network"], "pubnet");

    let refusals: [(&[&str], i32, &str); 6] = [
        (&[&pubnet], 1, "make no quorum of the list pubnet (21 keys)"),
        (&[&testnet, "--ledger", "10047"], 1, "has only reached 10047"),
        (&[&testnet, "--validators", &sdf], 2, "it is of the network \"testnet\", not \"pubnet\""),
        (&[&pubnet, "--validators", "testnet"], 1, "by keys that are not on the list"),
        (&[&pubnet, "--validators", "mainnet"], 2, "Give pubnet, testnet or the path"),
        (&["no/such/folder"], 2, "cannot use no/such/folder as a history archive"),
    ];
    for (args, code, why) in refusals {
        let refused = indexer.run(&[&["anchor"], args].concat()).exits(code).logs(&[why]);
        assert_eq!(refused.stdout, "");
    }
}

/// Three ledgers of testnet with their meta, and the archive that has their votes.
fn testnet() -> Option<(Indexer, String)> {
    let corpus = corpus()?;
    let indexer = Indexer::new();
    let ledgers = text(&corpus.join("history-archive/ledgers-it-covers"));
    indexer.ok(&["ingest", &ledgers, "--network", "testnet"]);
    Some((indexer, text(&corpus.join("archives/testnet-2025"))))
}

#[test]
fn verify_names_the_list_that_it_trusted_and_a_strangers_list_anchors_nothing() {
    let Some((indexer, archive)) = testnet() else { return };
    let verify = ["verify", "--gate", "chain", "--history-archive", &archive];
    let strangers = SDF.split_once("[QUORUM_SET]").unwrap().1;
    let strangers = text(&indexer.write("other.cfg", format!("[QUORUM_SET]{strangers}")));
    let refused = indexer.run(&[&verify[..], &["--validators", &strangers]].concat()).exits(1);
    assert!(refused.stdout.contains("by keys that are not on the list"), "{}", refused.stdout);
    let other_network = indexer.run(&[&verify[..], &["--validators", "pubnet"]].concat());
    other_network.exits(2).logs(&["the list pubnet is of the network"]);

    let report = indexer.json(&[&verify[..], &["--strict", "--format", "json"]].concat());
    let anchors = report["anchors"].as_array().unwrap();
    assert_eq!(anchors.len(), 3);
    for anchor in anchors {
        assert_eq!(anchor["holds"], true);
        assert_eq!(anchor["signed"]["hash"], anchor["hash"]);
        assert_eq!(anchor["signed"]["validators"], "the list testnet (3 keys)");
    }
}

#[test]
fn a_proof_with_votes_needs_only_the_validators() {
    const TX: &str = "5c54a259cc690d16bc7eb06cd706c468c530e2131eedcb45b5dc370a2ef7204c";
    let Some((prover, archive)) = testnet() else { return };
    let checker = Indexer::unconfigured();
    let check = |more: &[&str]| checker.run(&[&["check-proof", "proof.json"], more].concat());

    checker.write("proof.json", prover.ok(&["prove", TX, "--history-archive", &archive]));
    let verdict = check(&["--validators", "testnet"]).exits(0).stdout;
    let said = "is anchored at ledger 4478, by 3 votes of the list testnet";
    assert!(verdict.contains(said), "{verdict}");
    check(&["--validators", "pubnet"]).exits(1).logs(&["is of the network"]);
    check(&[]).exits(2).logs(&["Or give --validators"]);

    checker.write("proof.json", prover.ok(&["prove", TX]));
    check(&["--validators", "testnet"]).exits(1).logs(&["has no votes"]);
}
