//! Files as people save them.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use ledgerproof_exchanges::Venue;

use super::{KRAKEN, KRAKEN_ROW, check, refused};

const RATES: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<gesmes:Envelope xmlns:gesmes="urn:gesmes" xmlns="urn:rates">
<gesmes:subject>Reference rates</gesmes:subject>
<Cube>
<Cube time='2026-03-03'><Cube currency='USD' rate='1.0825'/><Cube rate="160.50" currency="JPY"/></Cube>
<Cube time="2026-03-02"><Cube currency="USD" rate="1.08"/><Cube currency="ISK" rate="N/A"/></Cube>
</Cube>
</gesmes:Envelope>"#;

fn saved_ways(text: &str) -> Vec<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let marked = format!("\u{feff}{text}");
    vec![
        text.into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
        gzip.finish().unwrap(),
    ]
}

#[test]
fn frames_read_the_same_however_they_were_saved() {
    let pretty = KRAKEN.replace('{', "{\n  ").replace(",\"", ",\n  \"");
    let layouts = [
        format!("{KRAKEN}\n{KRAKEN}"),
        format!("\n  {KRAKEN} \n\n{KRAKEN}\n\n"),
        format!("[\n{KRAKEN},\n{KRAKEN}\n]\n"),
        format!("{pretty}\n{pretty}\n"),
    ];
    for file in layouts.iter().flat_map(|text| saved_ways(text)) {
        check(Venue::Kraken, file, &[KRAKEN_ROW; 2]);
    }
}

#[test]
fn rates_read_the_same_however_they_were_saved() {
    let rows = ["2026-03-03 USD 1.0825", "2026-03-03 JPY 160.5", "2026-03-02 USD 1.08"];
    for file in saved_ways(RATES) {
        check(Venue::Ecb, file, &rows);
    }
}

#[test]
fn damaged_rates_are_refused_whole() {
    refused(Venue::Ecb, RATES.replace("</gesmes:Envelope>", ""), "cut short");
    refused(Venue::Ecb, RATES.replace("1.0825", "1,0825"), "line 5: \"1,0825\"");
    refused(Venue::Ecb, RATES.replace("2026-03-02", "02/03/2026"), "no date");
    refused(Venue::Ecb, "<html><body>Moved</body></html>", "no ECB rates");
}

#[test]
fn a_file_without_frames_says_why() {
    refused(Venue::Kraken, "\n", "it is empty");
    refused(Venue::Kraken, "price,amount\n1,2\n", "line 1: not JSON");
}

#[test]
fn only_a_line_is_limited_in_size() {
    check(Venue::Kraken, format!("{KRAKEN}\n").repeat(50), &[KRAKEN_ROW; 50]);
    refused(Venue::Kraken, format!("{KRAKEN}\n{}", "x".repeat(5_000)), "line 2 exceeds max-bytes");
}
