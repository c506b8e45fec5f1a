//! `ledgerproof hypercore`, with and without its feature.

use crate::support::Indexer;

#[cfg(not(feature = "hypercore"))]
#[test]
fn a_binary_without_the_feed_says_how_to_get_it() {
    let output = Indexer::unconfigured().run(&["hypercore", "decode", "data", "--table", "fills"]);
    output.exits(2).logs(&["--features hypercore"]);
}

#[cfg(feature = "hypercore")]
mod with_the_feed {
    use super::Indexer;

    const SAMPLES: &str =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../feeds/hypercore/contract/samples");
    const EMPTY_BLOCK: &str = r#"{"local_time":"2026-01-01T00:00:01","block_time":"2026-01-01T00:00:00","block_number":1,"events":[]}"#;

    #[test]
    fn the_samples_check_decode_ingest_once_and_verify() {
        let indexer = Indexer::unconfigured();
        let run = |action| indexer.ok(&["hypercore", action, SAMPLES, "--warehouse", "tables"]);
        assert_eq!(indexer.json(&["hypercore", "check", SAMPLES, "--format", "json"])["ok"], true);
        assert_eq!(indexer.rows(&["hypercore", "decode", SAMPLES, "--table", "fills"]).len(), 146);
        assert_eq!(run("ingest"), "added 554 events and 0 dead letters in 6 commits\n");
        assert_eq!(run("ingest"), "added 0 events and 0 dead letters in 0 commits\n");
        assert!(run("verify").ends_with("ok: 3 of 3 gates passed\n"));
    }

    #[test]
    fn bad_lines_exit_with_1_and_wrong_files_with_2() {
        let indexer = Indexer::unconfigured();
        indexer.write("fills", format!("{EMPTY_BLOCK}\noops\n"));
        indexer.write("notes", "hello\n");
        let decode = |file, table| indexer.run(&["hypercore", "decode", file, "--table", table]);
        decode("fills", "fills").exits(1).logs(&["line 2", "expected an object"]);
        decode("fills", "dead_letters").exits(0);
        let blocks = ["hypercore", "decode", "fills", "--table", "block_info"];
        assert_eq!(crate::pipes::unread(&indexer, &blocks), 1);
        decode("notes", "fills").exits(2).logs(&["not node output"]);
        indexer.run(&["hypercore", "check", "fills"]).exits(1);
        indexer.run(&["hypercore", "verify", "fills", "--warehouse", "."]).exits(2);
        for action in ["ingest", "verify"] {
            indexer.run(&["hypercore", action, "fills", "--warehouse", "tables"]).exits(1);
        }
    }

    #[test]
    fn ingest_says_where_the_catalog_is_and_recover_fills_another() {
        let indexer = Indexer::unconfigured();
        let ingest = ["hypercore", "ingest", SAMPLES, "--warehouse", "tables"];
        indexer.run(&ingest).exits(0).logs(&["tables/catalog.db"]);
        let elsewhere = ["--warehouse", "tables", "--catalog", "other.db"];
        assert!(
            indexer.ok(&[&["hypercore", "recover"], &elsewhere[..]].concat()).contains("other.db")
        );
        indexer.ok(&[&["hypercore", "verify", SAMPLES], &elsewhere[..]].concat());
    }

    #[test]
    fn the_catalogs_url_is_held_to_the_same_rules_as_the_served_tiers() {
        let indexer = Indexer::new();
        let local = indexer.variable("LEDGERPROOF_SERVED");
        let cases = [
            (format!("{local}?channel_binding=require"), "channel_binding"),
            // The resolver reads this name as 127.0.0.1.
            (local.replace("@127.0.0.1:", "@127.1:"), "sslmode=disable"),
        ];
        for (url, why) in cases {
            let ingest =
                ["hypercore", "ingest", SAMPLES, "--warehouse", "tables", "--catalog", &url];
            indexer.run(&ingest).exits(2).logs(&[why]);
        }
    }

    #[test]
    fn following_ends_cleanly_at_a_signal() {
        let indexer = Indexer::unconfigured();
        let mut process =
            indexer.spawn(&["hypercore", "ingest", SAMPLES, "--warehouse", "tables", "--follow"]);
        process.wait_for_log("node_raw_book_diffs_streaming/hourly/20260101/11");
        assert!(process.terminate().exits(0).stdout.starts_with("added 554 events"));
    }
}
