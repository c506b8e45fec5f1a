//! Lines in, rows out. All of these lines are made up.

use std::fs;

use ledgerproof_hypercore::{Mode, NodeFiles, Normaliser, Stream, Table};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{BY_BLOCK, HOUR_9, Site, contract_folder, decode, diff, line, lines, pick};

const ORDER: &str = r#""coin":"BTC","side":"B","limitPx":"1.0","sz":"2.0","oid":1"#;
const FILL: &str = r#"{"coin":"@1","px":"1.10","sz":"2","side":"B","time":1767258000123,"oid":3}"#;

fn hour_of(table: Table) -> String {
    format!("node_{table}_by_block/hourly/20260101/9")
}

fn status(rest_of_order: &str) -> String {
    format!(r#"{{"user":"0x1","status":"open","order":{{{ORDER},{rest_of_order}}}}}"#)
}

fn row(table: Table, line: &str) -> Value {
    let files = Site::with(&hour_of(table), line);
    assert_eq!(decode(&files.files(), Table::DeadLetters), [Value::Null; 0]);
    decode(&files.files(), table).remove(0)
}

/// The bad line sits between good ones, which must come out as they do without it.
fn check_dead(table: Table, bad: &str, reason: &str) {
    let good = match table {
        Table::Fills => line(1, &format!(r#"["0x1",{FILL}]"#)),
        Table::OrderStatuses => {
            line(1, &status(&format!(r#""children":[{{{ORDER},"children":[]}}]"#)))
        }
        _ => lines([1]),
    };
    let site = Site::with(&hour_of(table), format!("{good}{}\n{good}", bad.trim_end()));
    let letters = decode(&site.files(), Table::DeadLetters);
    let expected = json!([[hour_of(table), 2, bad.trim_end(), reason]]);
    assert_eq!(pick(&letters, &["source_file", "source_line", "raw_line", "reason"]), expected);
    let mut rows = decode(&site.files(), table);
    assert_eq!(pick(&rows, &["source_line"]), json!([[1], [3]]), "{bad}");
    rows[1]["source_line"] = 1.into();
    assert_eq!(rows[0], rows[1], "{bad}");
}

#[test]
fn each_diff_variant_fills_its_columns() {
    for (wire, expected) in [
        (r#"{"new":{"sz":"0.50"}}"#, json!(["new", null, "0.50", null])),
        (r#"{"new":{"insertBefore":7,"sz":"1e-8"}}"#, json!(["new", null, "1e-8", 7])),
        (r#"{"update":{"origSz":"2.0","newSz":"0.0"}}"#, json!(["update", "2.0", "0.0", null])),
        (r#""remove""#, json!(["remove", null, null, null])),
    ] {
        let row = row(Table::RawBookDiffs, &line(1, &diff(1, wire)));
        assert_eq!(pick(&[row], &["diff_type", "orig_sz", "new_sz", "insert_before"])[0], expected);
    }
}

#[test]
fn a_fill_takes_its_user_from_the_pair() {
    let row = row(Table::Fills, &line(1, &format!(r#"[ "0xab" , {FILL} ]"#)));
    let expected = json!([["0xab", "1.10", "2026-01-01T09:00:00.123000Z", null]]);
    assert_eq!(pick(&[row], &["user", "px", "time", "liquidation"]), expected);
}

#[test]
fn children_unroll_to_depth_three_and_the_rest_stays_json() {
    let nest = |inner: &str| format!(r#""children":[{{{ORDER},{inner}}}]"#);
    let rest = format!(r#"[{{{ORDER},"children":[]}}]"#);
    let deep = status(&nest(&nest(&format!(r#""children":{rest}"#))));
    let order = &row(Table::OrderStatuses, &line(1, &deep))["order"];
    let grandchild = &order["children"][0]["children"][0];
    assert_eq!((&grandchild["limit_px"], grandchild.get("children")), (&json!("1.0"), None));
    assert_eq!(grandchild["children_overflow_json"], rest);
    assert_eq!(order["children_overflow_json"], Value::Null);
}

#[test]
fn nesting_of_any_depth_does_not_overflow_the_stack() {
    let deep = format!("{}{}", "[".repeat(200_000), "]".repeat(200_000));
    let row = row(Table::OrderStatuses, &line(1, &status(&format!(r#""children":[],"x":{deep}"#))));
    assert_eq!(row["unknown_keys_json"], format!(r#"{{"order.x":{deep}}}"#));
}

#[test]
fn times_are_truncated_to_microseconds() {
    for (fraction, expected) in [("", ".000000"), (".5", ".500000"), (".999999999", ".999999")] {
        let line = lines([1]).replace("09:00:00", &format!("23:59:59{fraction}"));
        let time = &row(Table::RawBookDiffs, &line)["block_time"];
        assert_eq!(*time, format!("2026-01-01T23:59:59{expected}Z"));
    }
}

#[test]
fn key_order_white_space_and_escapes_change_nothing() {
    let plain = row(Table::RawBookDiffs, &lines([1]));
    let sorted = serde_json::from_str::<Value>(&lines([1])).unwrap().to_string();
    let respelt =
        sorted.replace(',', " ,\t").replace("BTC", r"B\u0054C").replace("oid", r"\u006fid");
    let mut other = row(Table::RawBookDiffs, &respelt);
    other["ingest_ts"] = plain["ingest_ts"].clone();
    assert_eq!(other, plain);
}

#[test]
fn unknown_keys_are_kept_by_path_and_counted() {
    let child = format!(r#"{{{ORDER},"children":[],"new":1.50}}"#);
    let event = status(&format!(r#""children":[{child},{child}],"a\"b":{{"c":[]}}"#));
    let text = line(1, &event).replace("]}\n", "],\"hash\":\"x\"}\n");
    let site = Site::with(
        &hour_of(Table::OrderStatuses),
        text + &line(2, "").replace("]}", "],\"hash\":0}"),
    );
    let kept = r#"{"order.children[0].new":1.50,"order.children[1].new":1.50,"order.a\"b":{"c":[]},"envelope.hash":"x"}"#;
    assert_eq!(decode(&site.files(), Table::OrderStatuses)[0]["unknown_keys_json"], kept);
    let empty_block = &decode(&site.files(), Table::BlockInfo)[1];
    assert_eq!(empty_block["unknown_keys_json"], r#"{"envelope.hash":0}"#);

    let gate = site.files().check();
    let counts = gate.warnings.kept().iter().map(|it| (it.row.as_deref().unwrap(), &*it.message));
    let [once, twice] =
        ["once", "2 times"].map(|n| format!("the contract lacks this key, seen {n} and kept"));
    let expected =
        [("envelope.hash", &*twice), ("order.a\"b", &once), ("order.children[].new", &twice)];
    assert_eq!((counts.collect::<Vec<_>>(), gate.findings.count()), (expected.to_vec(), 0));
}

#[test]
fn a_diff_outside_the_closed_set_is_a_dead_letter() {
    let variants = r#"expected {"new":…}, {"update":…} or "remove""#;
    for (wire, reason) in [
        (r#""cancel""#, format!(r#": {variants}, found "cancel""#)),
        (r#"{"move":{}}"#, format!(r#": {variants}, found {{"move":…}}"#)),
        ("null", format!(": {variants}, found null")),
        (r#"{"new":{"sz":1.5}}"#, ".new.sz: expected a string, found 1.5".into()),
        (r#"{"new":{"sz":"1,5"}}"#, r#".new.sz: expected a decimal number, found "1,5""#.into()),
        (r#"{"update":{"origSz":"1"}}"#, ".update.newSz: missing or null".into()),
    ] {
        let events = format!("{},{}", diff(1, r#"{"new":{"sz":"1"}}"#), diff(2, wire));
        check_dead(
            Table::RawBookDiffs,
            &line(1, &events),
            &format!("events[1].raw_book_diff{reason}"),
        );
    }
}

#[test]
fn a_line_that_breaks_the_contract_is_a_dead_letter_and_the_rest_carry_on() {
    let time = "expected a time like 2026-05-05T17:39:13.024, found 2026-02-30T09:00:00";
    for (from, to, reason) in [
        (r#""oid":1"#, r#""oid":1.0"#, "events[0].oid: expected a 64-bit integer, found 1.0"),
        (r#""oid":1"#, r#""oid":1,"oid":1"#, "events[0].oid: the key occurs twice"),
        (r#""px":"1.0","#, "", "events[0].px: missing or null"),
        (r#","raw_book_diff":"remove""#, "", "events[0].raw_book_diff: missing or null"),
        (r#""block_number":1,"#, "", "block_number: missing or null"),
        ("01-01T09:00:00", "02-30T09:00:00", &format!("block_time: {time}")),
        ("}]}", "}]}{}", "expected the end of the line, found {}"),
        ("}]}", "}", "events: expected `,` or `]`, found the end of the line"),
    ] {
        check_dead(Table::RawBookDiffs, &lines([1]).replace(from, to), reason);
    }
    let no_list = "events[0].order.children: expected an array, found {}";
    check_dead(Table::OrderStatuses, &line(1, &status(r#""children":{}"#)), no_list);
    let bad_child = status(&format!(r#""children":[{{{ORDER},"children":[],"reduceOnly":0}}]"#));
    let no_bool = "events[0].order.children[0].reduceOnly: expected true or false, found 0";
    check_dead(Table::OrderStatuses, &line(1, &bad_child), no_bool);
    let no_fill = "events[0]: expected a fill after the user, found ]]}";
    check_dead(Table::Fills, &line(1, r#"["0x1"]"#), no_fill);
}

#[test]
fn a_line_that_is_not_utf8_is_kept_as_base64() {
    let letters = decode(&Site::with(HOUR_9, b"{\xFF}\n").files(), Table::DeadLetters);
    assert_eq!(pick(&letters, &["raw_line", "raw_line_base64"]), json!([[null, "e/99"]]));
}

#[test]
fn log_index_runs_across_a_streamed_block_and_its_dead_letters() {
    let two = [1, 2].map(|oid| diff(oid, r#""remove""#)).join(",");
    let site = Site::with(HOUR_9, line(5, &two) + &line(5, &diff(3, "0")) + &lines([5, 7]));
    let rows = decode(&site.files(), Table::RawBookDiffs);
    assert_eq!(
        pick(&rows, &["block_number", "log_index"]),
        json!([[5, 0], [5, 1], [5, 3], [7, 0]])
    );
    let columns = ["block_number", "event_count", "log_index_max", "dead_line_count", "complete"];
    let blocks = pick(&decode(&site.files(), Table::BlockInfo), &columns);
    assert_eq!(blocks, json!([[5, 3, 3, 1, true], [7, 1, 0, 0, false]]));
    assert_eq!(site.files().check().warnings.count(), 0);
}

#[test]
fn by_block_every_line_is_a_block_and_odd_heights_are_reported() {
    let site = Site::with(BY_BLOCK, line(4, "") + &lines([5, 5, 8]));
    let columns = ["block_number", "event_count", "log_index_min", "complete"];
    let expected = json!([[4, 0, null, true], [5, 1, 0, true], [5, 1, 0, true], [8, 1, 0, true]]);
    assert_eq!(pick(&decode(&site.files(), Table::BlockInfo), &columns), expected);
    let gate = site.files().check();
    let warnings: Vec<_> = gate.warnings.kept().iter().map(|it| &*it.message).collect();
    let repeated = "repeated height: block 5 follows 5";
    assert_eq!(warnings, [repeated, "missing heights: block 8 follows 5"]);
}

/// `serde_json` is the reference: whatever the scanner takes must be JSON with as many events.
#[test]
fn a_mutated_line_is_either_valid_json_or_a_dead_letter() {
    let mut rng = ChaCha8Rng::seed_from_u64(9);
    let samples = contract_folder().join("samples");
    assert_eq!(NodeFiles::find(&samples).unwrap().check().checked, 609);
    for (stream, folder) in [
        (Stream::RawBookDiffs, "node_raw_book_diffs_streaming"),
        (Stream::OrderStatuses, "node_order_statuses_by_block"),
        (Stream::Fills, "node_fills_by_block"),
    ] {
        let text = fs::read_to_string(samples.join(folder).join("hourly/20260101/10")).unwrap();
        let mut normaliser = Normaliser::new(stream, Mode::ByBlock, "file");
        let mut accepted = 0;
        for original in text.lines().cycle().take(1500) {
            let mut line = original.as_bytes().to_vec();
            let alphabet = b"\"\\{}[],:.-0 9eEnu\t\x01\xC3";
            let at = rng.random_range(0..line.len());
            let byte = alphabet[rng.random_range(0..alphabet.len())];
            match rng.random_range(0..3) {
                0 => line[at] = byte,
                1 => line.insert(at, byte),
                _ => drop(line.remove(at)),
            }
            let rows = normaliser.read(&line, 0).unwrap();
            let mut events = 0;
            if rows.dead_letters.num_rows() == 0 {
                let json: Value = serde_json::from_slice(&line).unwrap();
                events = json["events"].as_array().unwrap().len();
                accepted += 1;
            }
            assert_eq!(rows.events.num_rows(), events);
        }
        assert!((100..1400).contains(&accepted), "{accepted}");
    }
}
