//! Real checkpoints against known answers. These skip the JSON, which is slow unoptimised.

use std::{collections::BTreeMap, fs, path::Path};

use futures::{StreamExt, stream};
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Address, ClassicAsset, Hash, LedgerSeq, Limits, Network, state::StateBalance,
};
use ledgerproof_ingest::{
    PipelineOptions,
    archive::{Archive, ArchiveOptions},
    state::{Checkpoint, Entries},
};
use serde_json::{Value, json};
use stellar_xdr::{Asset, LedgerEntryType};
use tokio::runtime::Runtime;

use crate::support::{Indexer, json_lines, text};

async fn open(folder: &Path) -> Archive {
    Archive::open(&[text(folder).parse().unwrap()], &ArchiveOptions::default()).await.unwrap()
}

/// The count of each type of entry, and the XLM that they hold.
fn census(mut entries: Entries, network: &Network) -> (BTreeMap<String, u64>, i128) {
    const TYPES: [&str; 10] = [
        "ACCOUNT",
        "TRUSTLINE",
        "OFFER",
        "DATA",
        "CLAIMABLE_BALANCE",
        "LIQUIDITY_POOL",
        "CONTRACT_DATA",
        "CONTRACT_CODE",
        "CONFIG_SETTING",
        "TTL",
    ];
    let native = ClassicAsset::from(Asset::Native).contract_id(network);
    let mut counts = [0; TYPES.len()];
    let mut held = 0;
    while let Some(entry) = entries.next_entry().unwrap() {
        let kind = usize::from(entry.xdr[7]);
        counts[kind] += 1;
        if kind == 0 {
            held += i128::from(i64::from_be_bytes(*entry.xdr[44..].first_chunk().unwrap()));
        } else if kind == 4 || kind == 5 || (kind == 6 && entry.xdr[16..48] == native.0) {
            let balances =
                StateBalance::all_in(entry.decode(&Limits::default()).unwrap().data, network);
            for balance in balances.into_iter().filter(|it| it.asset == Address::from(native)) {
                held += balance.balance.unwrap().to_string().parse::<i128>().unwrap();
            }
        }
    }
    let counts = TYPES.map(str::to_owned).into_iter().zip(counts);
    (counts.filter(|(_, count)| *count > 0).collect(), held)
}

async fn assert_checkpoint(
    archive: &Archive,
    network: &Network,
    expected: &Value,
    options: &PipelineOptions,
) {
    let ledger: LedgerSeq = serde_json::from_value(expected["checkpoint"].clone()).unwrap();
    let header = archive.header(ledger).await.unwrap();
    let checkpoint = Checkpoint::open(archive, &header, options).await.unwrap();
    let entries = checkpoint.entries(&LedgerEntryType::VARIANTS).await.unwrap();
    let network = network.clone();
    let (counts, held) = options.workers.run(move || census(entries, &network)).await.unwrap();
    assert_eq!(
        held + i128::from(header.xdr.fee_pool),
        i128::from(header.xdr.total_coins),
        "{ledger}"
    );
    assert_eq!(
        json!([Hash(header.xdr.bucket_list_hash.0), counts, held]),
        json!([expected["bucket_list_hash"], expected["entries"], expected["xlm_held"]]),
        "{ledger}"
    );
}

#[test]
fn every_checkpoint_of_the_real_archives_verifies_and_conserves_xlm() {
    let Some(corpus) = corpus() else { return };
    let archives =
        [("pubnet-2017", Network::pubnet(), 17), ("testnet-2025", Network::testnet(), 157)];
    Runtime::new().unwrap().block_on(async {
        let options = PipelineOptions::default();
        for (name, network, count) in archives {
            let archive = open(&corpus.join("archives").join(name)).await;
            let expected = corpus.join(format!("expected/state-{name}.jsonl"));
            let expected = json_lines(&fs::read_to_string(expected).unwrap());
            assert_eq!(expected.len(), count);
            let check = |expected| assert_checkpoint(&archive, &network, expected, &options);
            stream::iter(&expected).for_each_concurrent(2, check).await;
        }
    });
}

#[test]
fn the_protocol_24_fragment_has_both_lists_under_its_header() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::unconfigured();
    // The fragment is one flat folder.
    for file in fs::read_dir(corpus.join("archives/testnet-p24")).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        if let Some((kind @ ("bucket" | "history" | "ledger"), id)) = name.split_once('-') {
            let folder = indexer.dir().join(kind).join(&id[..2]).join(&id[2..4]).join(&id[4..6]);
            fs::create_dir_all(&folder).unwrap();
            fs::copy(file.path(), folder.join(name)).unwrap();
        }
    }
    let accounts = indexer.rows(&["state", "decode", ".", "--at", "127", "--table", "accounts"]);
    assert!(accounts.iter().all(|it| it["account"].as_str().unwrap().parse::<Address>().is_ok()));
    assert!(!accounts.is_empty());
    // Contract data may be in the hot archive, whose buckets the fragment lacks.
    let data = indexer.run(&["state", "decode", ".", "--at", "127", "--table", "contract_data"]);
    assert_eq!(data.exits(1).logs(&["has no bucket/c0/a1/60/"]).stdout, "");
}
