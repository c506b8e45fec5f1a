//! A block is stored once, however often and from wherever it comes.

use ledgerproof_hypercore::{IngestOptions, Table, Warehouse};

use crate::support::{BY_BLOCK, HOUR_9, HOUR_10, Site, streamed, written};

const ALL: [i64; 7] = [10, 11, 20, 21, 22, 30, 40];
const ONE_DIFFERS: &str = "lines that differ from the stored copy of their block: 1";

fn by_block(second: u32, blocks: impl IntoIterator<Item = i64>) -> String {
    let events = |block| ALL.into_iter().filter(move |oid| oid / 10 == block).map(|oid| oid % 10);
    blocks.into_iter().map(|block| written(second, block, events(block))).collect()
}

/// Ingests the parts all at once, and one by one. Either way the table must hold just [`ALL`].
async fn check(parts: &[(&str, String)]) {
    for is_stepwise in [false, true] {
        let site = Site::new();
        for (name, text) in parts {
            site.append(name, text);
            if is_stepwise {
                site.ingest().await;
            }
        }
        assert_eq!(site.ingest().await.losses, [], "{parts:?}");
        site.assert_holds(&ALL).await;
        site.assert_verifies().await;
    }
}

#[tokio::test]
async fn whole_blocks_that_are_written_again_add_nothing() {
    let site = Site::with(BY_BLOCK, by_block(1, 1..=6) + &by_block(60, 2..=7));
    site.ingest().await;
    site.assert_holds(&ALL).await;
    assert_eq!(site.blocks().await, [(1, 2), (2, 3), (3, 1), (4, 1), (5, 0), (6, 0), (7, 0)]);
    site.assert_verifies().await;
}

#[tokio::test]
async fn a_restart_in_the_middle_of_a_block_completes_it() {
    let before = (HOUR_9, streamed(1, &ALL[..4]));
    for (name, from) in
        [(HOUR_9, 0), (HOUR_9, 1), (HOUR_9, 2), (HOUR_9, 3), (HOUR_10, 2), (HOUR_10, 4)]
    {
        check(&[before.clone(), (name, streamed(60, &ALL[from..]))]).await;
    }
}

#[tokio::test]
async fn the_line_that_is_glued_to_a_torn_one_is_stored() {
    let torn = |text: String| text[..text.len() - 60].to_owned();
    check(&[(BY_BLOCK, torn(by_block(1, 1..=2))), (BY_BLOCK, by_block(60, 2..=4))]).await;
    for (whole, from) in [(3, 2), (2, 2), (5, 0)] {
        let before = (HOUR_9, torn(streamed(1, &ALL[..=whole])));
        for name in [HOUR_9, HOUR_10] {
            check(&[before.clone(), (name, streamed(60, &ALL[from..]))]).await;
        }
    }
    let lacks_its_feed = by_block(1, 1..=2).trim_end().to_owned();
    check(&[(BY_BLOCK, lacks_its_feed), (BY_BLOCK, by_block(60, 3..=4))]).await;
}

#[tokio::test]
async fn a_node_in_the_other_mode_adds_only_what_is_missing() {
    check(&[(HOUR_9, streamed(1, &ALL[..4])), (BY_BLOCK, by_block(1, 1..=4))]).await;
    check(&[(BY_BLOCK, by_block(1, 2..=3)), (HOUR_9, streamed(1, &ALL))]).await;
    let rest = (HOUR_9, streamed(1, &ALL[3..]));
    check(&[(HOUR_9, streamed(1, &ALL[..3])), (BY_BLOCK, by_block(1, 2..=2)), rest]).await;
}

#[tokio::test]
async fn a_block_that_spans_two_hours_loses_nothing_if_the_later_comes_first() {
    let site = Site::with(HOUR_10, streamed(1, &ALL[4..]));
    site.ingest().await;
    site.append(HOUR_9, streamed(1, &ALL[..4]));
    assert_eq!(site.ingest().await.events, 4);
    site.assert_verifies().await;
}

#[tokio::test]
async fn a_copy_that_differs_is_a_finding_and_a_dead_letter() {
    for (name, other) in [
        (BY_BLOCK, written(60, 2, [0, 7, 2])),
        (BY_BLOCK, written(60, 2, [0, 1])),
        (BY_BLOCK, written(60, 2, [0, 1, 2, 3])),
        (BY_BLOCK, written(60, 2, [])),
        (BY_BLOCK, written(60, 2, [0, 1, 2]).replace("T09:00:00", "T09:00:09")),
        (HOUR_9, streamed(60, &[20, 27, 22])),
        (HOUR_9, streamed(60, &[20, 21, 22, 23])),
    ] {
        let site = Site::with(BY_BLOCK, by_block(1, 1..=4));
        site.append(name, &other);
        let added = site.ingest().await;
        assert_eq!((added.dead_letters, added.losses.len()), (1, 1), "{other}");
        site.assert_holds(&ALL).await;
        assert_eq!(site.findings().await.last().unwrap(), ONE_DIFFERS);
    }
}

#[tokio::test]
async fn verify_finds_a_copy_that_was_left_out_wrongly() {
    let site = Site::with(BY_BLOCK, by_block(1, 1..=2) + &written(60, 2, [0, 7, 2]));
    site.ingest().await;
    site.edit_metadata(Table::RawBookDiffs, |metadata| {
        let text = metadata.to_string().replace(r#"differing_lines\":1"#, r#"differing_lines\":0"#);
        *metadata = serde_json::from_str(&text).unwrap();
    });
    let findings = site.findings().await;
    assert!(findings[0].contains("the table does not hold its events"), "{findings:?}");
}

#[tokio::test]
async fn two_nodes_that_race_store_each_block_once() {
    let oids: Vec<_> = (1..9).flat_map(|block| [block * 10, block * 10 + 1]).collect();
    let [one, other] = [1, 2].map(|second| Site::with(HOUR_9, streamed(second, &oids)));
    let third = Site::with(BY_BLOCK, (1..9).map(|it| written(3, it, [0, 1])).collect::<String>());
    let run = async |node: &Site| {
        let options = IngestOptions { commit_bytes: 1, ..IngestOptions::default() };
        let mut warehouse = Warehouse::create(&one.options).await.unwrap();
        warehouse.ingest(node.files().with_max_line_bytes(600), &options).await.unwrap();
    };
    futures::future::join_all([&one, &other, &third].map(run)).await;
    one.assert_holds(&oids).await;
    for node in [&one, &other, &third] {
        let report = one.verify(&node.files()).await;
        assert!(report.ok(), "{report}");
    }
}
