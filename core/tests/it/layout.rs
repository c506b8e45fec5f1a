use ledgerproof_core::LedgerSeq;
use ledgerproof_core::layout::{Layout, Manifest};

fn parsed(key: &str) -> Option<(u32, u32)> {
    Layout::parse_key(key).map(|range| (range.first().0, range.last().0))
}

#[test]
fn keys_follow_sep_54_and_parse_back() {
    let check = |ledger, (batch, partition), key: &str, named| {
        assert_eq!(Layout::new(batch, partition).unwrap().key(LedgerSeq(ledger)), key);
        assert_eq!(parsed(key), Some(named));
    };
    let pubnet = "FC930BFF--57472000-57535999/FC929E97--57500008.xdr.zst";
    check(57_500_008, (1, 64_000), pubnet, (57_500_008, 57_500_008));
    check(19, (2, 8), "FFFFFFEF--16-31/FFFFFFED--18-19.xdr.zst", (18, 19));
    check(2, (64, 10), "FFFFFFFF--0-639/FFFFFFFF--0-63.xdr.zst", (0, 63));
    check(999, (1, 1), "FFFFFC18--999.xdr.zst", (999, 999));
    check(u32::MAX, (10, 1), "00000005--4294967290-4294967295.xdr.zst", (u32::MAX - 5, u32::MAX));
}

#[test]
fn the_old_suffix_is_read() {
    assert_eq!(parsed("FFFFFC18--999.xdr.zstd"), Some((999, 999)));
}

#[test]
fn other_names_are_not_keys() {
    for name in [
        "",
        ".config.json",
        "FFFFFC18--999.xdr",
        "FFFFFC18--999.xdr.zst.tmp",
        "._FFFFFC18--999.xdr.zst",
        "FFFFFC18--998.xdr.zst",
        "FFFFFC18--+999.xdr.zst",
        "FFFFFC18--999-998.xdr.zst",
        "FFFFFC18--999-99999999999.xdr.zst",
    ] {
        assert_eq!(parsed(name), None, "{name}");
    }
}

#[test]
fn impossible_sizes_have_no_layout() {
    for (batch, partition) in [(0, 1), (1, 0), (1 << 16, 1 << 16)] {
        assert_eq!(Manifest::new("net", batch, partition).layout(), None);
    }
}

#[test]
fn a_manifest_is_written_as_galexie_writes_it() {
    assert_eq!(
        serde_json::to_string(&Manifest::new("net", 64, 10)).unwrap(),
        r#"{"networkPassphrase":"net","version":"1.0","compression":"zstd","ledgersPerBatch":64,"batchesPerPartition":10}"#
    );
}
