//! Finding and unpacking files.

use std::io::Write;

use ledgerproof_hypercore::{Error, NodeFiles, Table};
use serde_json::{Value, json};

use crate::support::{HOUR_9, HOUR_10, Site, decode, diff, line, lines, lz4, pick};

fn places(files: &NodeFiles) -> Value {
    pick(&decode(files, Table::RawBookDiffs), &["source_file", "block_number", "log_index"])
}

#[test]
fn a_file_gives_the_same_rows_however_it_was_saved() {
    let text = lines([1, 1, 2]);
    let (start, end) = text.as_bytes().split_at(100);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    for (suffix, bytes) in [
        (".lz4", lz4(text.as_bytes())),
        (".lz4", [lz4(start), lz4(b""), lz4(end)].concat()),
        ("", lz4(text.as_bytes())),
        (".gz", gzip.finish().unwrap()),
        (".zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("", format!("\u{FEFF}{}", text.replace('\n', "\r\n\r\n")).into()),
        ("", text.trim_end().into()),
    ] {
        let site = Site::with(&format!("{HOUR_9}{suffix}"), bytes);
        assert_eq!(places(&site.files()), json!([[HOUR_9, 1, 0], [HOUR_9, 1, 1], [HOUR_9, 2, 0]]));
        assert_eq!(site.files().check().findings.count(), 0);
    }
}

#[test]
fn hours_sort_as_numbers_and_a_block_runs_on_into_the_next() {
    let site = Site::with(HOUR_10, lines([2, 3]));
    site.append(HOUR_9, lines([1, 2]));
    site.append(&format!("{HOUR_9}.lz4"), lz4(lines([1, 2]).as_bytes()));
    site.append("node_trades/hourly/20260101/9", lines([7]));
    site.append("notes.txt", "hello");
    let expected = json!([[HOUR_9, 1, 0], [HOUR_9, 2, 0], [HOUR_10, 2, 1], [HOUR_10, 3, 0]]);
    assert_eq!(places(&site.files()), expected);
}

#[test]
fn a_torn_last_line_waits_until_a_later_hour_makes_it_a_dead_letter() {
    let site = Site::with(HOUR_9, &lines([1, 2])[..300]);
    let gate = site.files().check();
    assert_eq!((gate.checked, gate.findings.count(), gate.warnings.count()), (1, 0, 1));
    site.append(HOUR_10, lines([3]));
    let letters = decode(&site.files(), Table::DeadLetters);
    assert_eq!(pick(&letters, &["source_file", "source_line"]), json!([[HOUR_9, 2]]));
}

#[test]
fn lz4_cut_anywhere_is_a_finding() {
    let whole = lz4(lines([1, 2]).as_bytes());
    for len in 4..whole.len() {
        let gate = Site::with(HOUR_9, &whole[..len]).files().check();
        assert!(gate.findings.kept()[0].message.ends_with("its LZ4 frame is cut short"), "{len}");
    }
}

#[test]
fn a_line_over_the_limit_is_a_dead_letter_that_names_it() {
    let long = line(2, &vec![diff(1, r#""remove""#); 100].join(","));
    let site = Site::with(HOUR_9, lines([1]) + &long + &lines([3]) + &long[..5000]);
    let files = site.files().with_max_line_bytes(1000);
    assert_eq!(pick(&decode(&files, Table::RawBookDiffs), &["source_line"]), json!([[1], [3]]));
    let reason = "longer than max-line-bytes (1000): only its start is kept";
    let letters = decode(&files, Table::DeadLetters);
    assert_eq!(pick(&letters, &["source_line", "reason"]), json!([[2, reason]]));
}

#[test]
fn a_file_outside_the_layout_is_known_by_its_content() {
    let site = Site::with("saved.jsonl", line(1, "") + &lines([2]));
    assert_eq!(places(&site.files()), json!([["saved.jsonl", 2, 0]]));
    let error = site.files().decode(Table::Fills, &mut Vec::new()).unwrap_err().to_string();
    assert!(error.ends_with("holds no fills: try --table raw_book_diffs"), "{error}");
}

#[test]
fn what_is_not_node_output_is_refused_with_the_cause() {
    let utf16 = lines([1]).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (diff(1, r#""remove""#).into_bytes(), "--batch-by-block"),
        (Vec::new(), "it is empty"),
        (utf16, "a node writes UTF-8"),
        (lines([1, 2]).replace('\n', "\r").into_bytes(), "CR alone"),
        (b"PK\x03\x04".into(), "unpack it first"),
    ] {
        let site = Site::with("file", bytes);
        for path in [site.path("file"), site.path("")] {
            let error = NodeFiles::find(&path).unwrap_err();
            assert!(matches!(&error, Error::Usage(why) if why.contains(cause)), "{error}");
        }
    }
}
