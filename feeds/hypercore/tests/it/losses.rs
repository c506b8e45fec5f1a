//! What the tables lack fails `ingest` and `verify`.

use std::fs;

use crate::support::{BY_BLOCK, HOUR_9, HOUR_10, ONE_BROKEN_LINE, Site, lines, lz4, streamed};

const TORN: &str = "torn lines that the node did not write again: 1";

async fn check(site: &Site, expected: &[&str]) {
    for _ in 0..2 {
        let losses = site.ingest().await.losses;
        assert_eq!(losses.iter().map(|it| &it.message).collect::<Vec<_>>(), expected);
    }
    assert_eq!(site.findings().await, expected);
}

#[tokio::test]
async fn a_dead_letter_fails_them_until_its_file_is_gone() {
    let site = Site::with(HOUR_9, lines([1]).replace(r#""1.0""#, "1.0"));
    site.append(HOUR_10, lines([2]));
    check(&site, &[ONE_BROKEN_LINE]).await;
    fs::remove_file(site.path(HOUR_9)).unwrap();
    check(&site, &[]).await;
    assert_eq!(
        site.verify(&site.files()).await.gates[1].warnings.kept()[0].message,
        ONE_BROKEN_LINE
    );
}

#[tokio::test]
async fn a_hole_fails_them_until_some_file_fills_it() {
    for later in [HOUR_9, HOUR_10] {
        let site = Site::with(HOUR_9, lines([1, 900]));
        site.append(later, lines([2500]));
        check(&site, &["no file has heights 901 to 2499"]).await;
        assert_eq!(site.files().check().warnings.count(), 1);
        site.append("elsewhere/node_raw_book_diffs_streaming/hourly/20260101/8", lines([1700]));
        check(&site, &[]).await;
    }
    check(&Site::with(BY_BLOCK, lines([1, 3])), &["no file has heights 2 to 2"]).await;
}

#[tokio::test]
async fn verify_says_that_it_cannot_see_a_short_hole_in_a_stream() {
    for (name, blocks, is_blind) in [(HOUR_9, [1, 1002], true), (BY_BLOCK, [1, 2], false)] {
        let site = Site::with(name, lines(blocks));
        check(&site, &[]).await;
        let report = site.verify(&site.files()).await.to_string();
        assert_eq!(report.contains("up to 1000 heights in a row"), is_blind, "{report}");
    }
}

#[tokio::test]
async fn hours_that_were_pruned_before_they_were_ingested_are_a_hole() {
    let site = Site::with(HOUR_9, lines([1]));
    site.ingest().await;
    fs::remove_file(site.path(HOUR_9)).unwrap();
    site.append(HOUR_10, lines([50_002]));
    check(&site, &["no file has heights 2 to 50001"]).await;
}

#[tokio::test]
async fn a_torn_line_that_is_not_written_again_fails_them() {
    let torn = streamed(1, &[10, 11]);
    let torn = &torn[..torn.len() - 60];
    check(&Site::with(HOUR_9, torn.to_owned() + &streamed(60, &[20])), &[TORN]).await;
    check(&Site::with(HOUR_9, lz4(torn.as_bytes())), &[TORN]).await;
}
