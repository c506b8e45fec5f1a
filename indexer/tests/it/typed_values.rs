//! Values as people type them: each works, or the message names the cause.

use std::fs;

use crate::support::{Indexer, text};

#[test]
fn a_value_of_the_wrong_kind_is_refused_with_what_was_probably_meant() {
    let indexer = Indexer::unconfigured();
    let cases: [(&[&str], &str); 10] = [
        (&["--until", "63091201"], "for a ledger, use --from or --to"),
        (&["--since", "1024"], "for a ledger, use --from or --to"),
        (&["--from", "2026-06-01"], "for a date or an age, use --since or --until"),
        (&["--to", "90d"], "for a date or an age, use --since or --until"),
        (&["--from", "1,02"], "expected a ledger's number"),
        (&["--since", "2026-06-01 12:00"], "no time zone"),
        (&["--since", "01/06/2026"], "expected 2026-03-01"),
        (&["--last", "1d"], "a whole number, with no unit"),
        (&["--follow", "--metrics-listen", "localhost:9464"], "an IP address and a port"),
        (&["--home=~root/lp"], "only ~ and $HOME are expanded"),
    ];
    for (flags, why) in cases {
        indexer.run(&[&["ingest", "absent"], flags].concat()).exits(2).logs(&[why]);
    }
}

#[test]
fn a_ledgers_number_may_be_grouped_in_thousands() {
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(4);
    let range = ["decode", &chain, "--table", "ledgers", "--from", "1,025", "--to", "1_026"];
    let ledgers: Vec<_> = indexer.rows(&range).iter().map(|it| it["ledger"].clone()).collect();
    assert_eq!(ledgers, [1025, 1026]);
}

#[test]
fn a_tilde_is_the_users_home_unless_a_folder_of_that_name_is_there() {
    let indexer = Indexer::unconfigured();
    let user = indexer.dir().join("user");
    let indexer = indexer.with("HOME", &text(&user));
    indexer.ok(&["fixture", "generate", "--ledgers", "1", "--out=~/chain"]);
    assert!(user.join("chain").is_dir() && !indexer.dir().join("~").exists());

    let stopped = |more: &[&str]| indexer.run(&[&["stack", "env"], more].concat()).exits(3);
    indexer.write("ledgerproof.toml", "home = '~/lp'");
    stopped(&[]).logs(&[&text(&user.join("lp"))]);
    stopped(&["--home=$HOME/other"]).logs(&[&text(&user.join("other"))]);
    fs::create_dir_all(indexer.dir().join("~/lp")).unwrap();
    stopped(&[]).logs(&[" ~/lp"]);
}

#[test]
fn the_file_takes_a_toml_date_and_one_word_for_a_list() {
    let indexer = Indexer::new();
    let chain = indexer.generate(30);
    indexer.write("ledgerproof.toml", "watch = 'all'\nsource = 'sdex, sep41'");
    indexer.ok(&["ingest", &chain]);
    let sources = "SELECT source FROM trades UNION SELECT source FROM token_transfers ORDER BY 1";
    assert_eq!(indexer.ok(&["sql", "served", sources, "--format", "csv"]), "source\nsdex\nsep41\n");

    let plan = indexer.ok(&["prune", "--keep-lake", "2026-06-01"]);
    assert!(plan.contains("would be pruned"), "{plan}");
    for date in ["2026-06-01", "2026-06-01T02:00:00+02:00"] {
        indexer.write("ledgerproof.toml", format!("keep_lake = {date}"));
        assert_eq!(indexer.ok(&["prune"]), plan);
    }
    let cases = [
        ("request_timeout = '15s'", "a whole number, with no quotes or unit"),
        ("keep_lake = 30", "line 1: a number alone"),
        ("keep_lake = 2026-06-01T00:00:00", "no time zone"),
        ("\nwatch = true", "line 2: expected text or a list"),
        ("network = “pubnet”", "U+201C"),
    ];
    for (line, why) in cases {
        indexer.write("ledgerproof.toml", line);
        indexer.run(&["prune"]).exits(2).logs(&[why]);
    }
}

#[test]
fn a_settings_file_beyond_a_limit_is_refused_by_name() {
    let indexer = Indexer::unconfigured();
    let source = |name: &str| {
        let contract = "CAAQCAIBAEAQCAIBAEAQCAIBAEAQCAIBAEAQCAIBAEAQCAIBAEAQC526";
        format!("[sources.{name}]\ncontracts = ['{contract}']\n")
    };
    let event =
        |body: &str| format!("[[sources.a.events]]\nname = 'e'\ntopics = '_'\nbody = '{body}'\n");
    let fields = |count| (0..count).map(|it| format!("f{it}: u32")).collect::<Vec<_>>().join(", ");
    let cases = [
        ("#".repeat((4 << 20) + 1), "limited to 4194304 bytes"),
        (source("a") + &event(&format!("({})", fields(100_000))), "at most 65536 bytes"),
        (source("a") + &event(&format!("({})", fields(5_000))), "more than 200 fields"),
        (source("a") + &event("_").repeat(257), "at most 256 events"),
        ((0..257).map(|it| source(&format!("s{it}"))).collect(), "at most 256 sources"),
    ];
    for (settings, why) in cases {
        indexer.write("ledgerproof.toml", settings);
        indexer.run(&["completions", "bash"]).exits(2).logs(&[why]);
    }
    let endless = ["mirror", "status", "--mirror", "/dev/zero", "--config", "/dev/null"];
    indexer.run(&endless).exits(2).logs(&["limited to 4194304 bytes"]);
}
