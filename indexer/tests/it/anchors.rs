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
