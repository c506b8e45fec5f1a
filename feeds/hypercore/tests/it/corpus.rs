//! Real output of mainnet nodes.

use std::{fs, path::PathBuf};

use ledgerproof_hypercore::{NodeFiles, Table};
use serde_json::Value;

use crate::support::{Site, decode, line, pick};

pub(crate) fn node_output() -> Option<PathBuf> {
    ledgerproof_containers::testing::corpus().map(|folder| folder.join("hypercore"))
}

#[test]
fn every_file_has_its_published_counts_and_no_unknown_key() {
    let Some(corpus) = node_output() else { return };
    let counts = fs::read_to_string(corpus.join("COUNTS.tsv")).unwrap();
    assert_eq!(counts.lines().count(), 13);
    for row in counts.lines().skip(1) {
        let cells: Vec<_> = row.split('\t').collect();
        let [file, lines, events, first, last, bytes, sha256] = *cells else { panic!("{row}") };
        let mut json = Vec::new();
        let gate = NodeFiles::find(&corpus.join(file))
            .unwrap()
            .decode(Table::BlockInfo, &mut json)
            .unwrap();
        let expected = format!(": {lines} lines, {events} events, {bytes} bytes, SHA-256 {sha256}");
        assert!(gate.notes.kept()[0].ends_with(&expected), "{gate:?}");
        let odd = gate.warnings.kept().iter().filter(|it| !it.message.starts_with("repeated"));
        assert_eq!((gate.findings.count(), odd.count()), (0, 0), "{gate:?}");

        let blocks = serde_json::Deserializer::from_slice(&json).into_iter::<Value>();
        let heights: Vec<_> = blocks.map(|it| it.unwrap()["block_number"].to_string()).collect();
        assert_eq!(
            (heights.iter().min().unwrap(), heights.iter().max().unwrap()),
            (&first.into(), &last.into())
        );
    }
}

#[test]
fn by_block_and_streaming_captures_give_the_same_events() {
    let Some(corpus) = node_output() else { return };
    for (table, file, count) in [
        (Table::RawBookDiffs, "17", 1332),
        (Table::Fills, "17", 22),
        (Table::OrderStatuses, "17.lz4", 3351),
    ] {
        let [streamed, by_block] = ["streaming", "by_block"].map(|mode| {
            let path = corpus.join(format!("{table}/node_{table}_{mode}/hourly/20260505/{file}"));
            let mut json = Vec::new();
            NodeFiles::find(&path).unwrap().decode(table, &mut json).unwrap();
            String::from_utf8(json).unwrap()
        });
        // The streamed statuses were cut to five blocks.
        let blocks =
            if table == Table::OrderStatuses { "985148209"..="985148213" } else { "0"..="A" };
        let events = |json: &str| -> Vec<Value> {
            let rows = json
                .lines()
                .filter(|row| blocks.contains(&&row[r#"{"block_number":"#.len()..][..9]));
            let mut rows: Vec<Value> = rows.map(|row| serde_json::from_str(row).unwrap()).collect();
            for row in &mut rows {
                for column in ["local_time", "source_file", "source_line", "ingest_ts"] {
                    row[column].take();
                }
            }
            rows
        };
        assert_eq!(events(&streamed).len(), count);
        assert!(events(&streamed) == events(&by_block), "{table}");
    }
}

#[test]
fn relayed_fills_of_many_coins_keep_their_values() {
    let Some(corpus) = node_output() else { return };
    let file = fs::read(corpus.join("fills/excerpts/relayed-tuples-20251014.json")).unwrap();
    let relayed: Value = serde_json::from_slice(&file).unwrap();
    let pairs = relayed["fills"].as_array().unwrap();
    let site =
        Site::with("fills", pairs.iter().map(|it| line(1, &it.to_string())).collect::<String>());
    let fills: Vec<_> = pairs.iter().map(|pair| pair[1].clone()).collect();
    assert_eq!(
        pick(
            &decode(&site.files(), Table::Fills),
            &["coin", "px", "closed_pnl", "tid", "builder_fee"]
        ),
        pick(&fills, &["coin", "px", "closedPnl", "tid", "builderFee"])
    );
}
