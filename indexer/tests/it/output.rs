//! What the commands print.

use serde_json::json;

use crate::support::Indexer;

#[test]
fn the_demo_finds_and_mends_its_damage_and_ignores_the_users_stores() {
    let indexer = Indexer::unconfigured().with("LEDGERPROOF_SERVED", "not even a URL");
    let shown = indexer.with("LEDGERPROOF_SOURCE", "no such").ok(&["demo"]);
    for expected in [
        "gates passed",
        "the lines add up",
        "chain: ledger 1050",
        "reconcile: ledger 1040",
        "original digest",
    ] {
        assert!(shown.contains(expected), "no {expected:?} in\n{shown}");
    }
}

#[test]
fn every_help_has_an_example() {
    let indexer = Indexer::unconfigured();
    let mut pending = vec![Vec::<String>::new()];
    let mut seen = 0;
    while let Some(command) = pending.pop() {
        let args: Vec<_> = command.iter().map(String::as_str).chain(["--help"]).collect();
        let help = indexer.ok(&args);
        let examples = help.split_once("\nExample").map(|(_, examples)| examples);
        assert!(examples.is_some_and(|it| it.contains("ledgerproof ")), "{command:?} has none");
        let listed = help.split_once("Commands:\n").map_or("", |(_, listed)| listed).lines();
        let names = listed.take_while(|line| !line.is_empty()).filter(|it| !it.starts_with("   "));
        for name in
            names.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help")
        {
            pending.push([command.clone(), vec![name.to_owned()]].concat());
        }
        seen += 1;
    }
    assert!(seen > 20);
    assert!(indexer.ok(&["completions", "bash"]).contains("--allow-unattested"));
}

#[test]
fn stored_text_stays_text_in_every_format() {
    let indexer = Indexer::new();
    let statements = [
        (
            "served",
            r#"SELECT E'=1+1,"\n\x1b[2J' AS text, -5 AS n, NULL AS nothing, 2::numeric ^ 70 > 0 AS yes"#,
        ),
        ("lake", r#"SELECT '=1+1,"\n\x1b[2J' AS text, -5 AS n, NULL AS nothing, true AS yes"#),
    ];
    for (store, sql) in statements {
        let row = json!({"text": "=1+1,\"\n\u{1b}[2J", "n": -5, "nothing": null, "yes": true});
        assert_eq!(indexer.sql(store, sql), [row]);
        let csv = indexer.ok(&["sql", store, sql, "--format", "csv"]);
        assert_eq!(csv, "text,n,nothing,yes\n\"'=1+1,\"\"\n\\u001b[2J\",-5,,true\n");
        let table = indexer.ok(&["sql", store, sql]);
        assert!(table.contains(r#"=1+1,"\u000a\u001b[2J"#), "{table}");
    }
}

#[test]
fn no_number_inside_json_is_rounded() {
    let numbers = "[123456789012345678901234567890, -9223372036854775809, 0.1234567890123456789, \
                   18446744073709551615, 1.50, -7, \"a\\\"1e999\\\\\", true]";
    let exact = json!([
        "123456789012345678901234567890",
        "-9223372036854775809",
        "0.1234567890123456789",
        u64::MAX,
        1.5,
        -7,
        "a\"1e999\\",
        true
    ]);
    let sql = format!(r#"SELECT '{{"a": {numbers}}}'::jsonb AS b, ' {numbers} '::json AS j"#);
    assert_eq!(Indexer::new().sql("served", &sql), [json!({"b": {"a": exact}, "j": exact})]);
}

#[test]
fn sql_counts_a_lake_row_once_however_often_it_was_written() {
    let indexer = Indexer::new();
    let chain = indexer.generate(4);
    indexer.ok(&["ingest", &chain]);
    let count = |from: &str| {
        indexer.sql("lake", &format!("SELECT count() AS n FROM {from}"))[0]["n"].as_u64().unwrap()
    };
    let once = count("operations");
    indexer.ok(&["sql", "lake", "SYSTEM STOP MERGES operations"]);
    indexer.ok(&["sql", "lake", "INSERT INTO operations SELECT * FROM operations"]);
    assert_eq!(count("operations SETTINGS final = 0"), 2 * once);
    let joined = "ledgers JOIN operations USING ledger";
    for from in ["operations", "operations FINAL", "operation_results", joined] {
        assert_eq!(count(from), once, "{from}");
    }
    assert_eq!(count("operations PREWHERE ledger > 0"), once);
}

#[test]
fn json_logs_are_one_object_a_line() {
    let failed =
        Indexer::unconfigured().run(&["ingest", "absent", "--log-format", "json"]).exits(2);
    let line: serde_json::Value = serde_json::from_str(&failed.stderr).unwrap();
    assert_eq!(line["level"], "ERROR");
    assert!(line["message"].as_str().unwrap().contains("absent"));
}

#[test]
fn the_cluster_schema_parses_and_keeps_a_ledger_on_one_shard() {
    let indexer = Indexer::new();
    let schema = indexer.ok(&["migrate", "--print", "--cluster", "it's", "--database", "my`lake"]);
    let statements: Vec<_> = schema.split_terminator(";\n").map(str::trim).collect();
    let literals =
        statements.iter().map(|it| format!("'{}'", it.replace('\\', r"\\").replace('\'', r"\'")));
    let parse = format!(
        "SELECT formatQuerySingleLine(arrayJoin([{}])) AS sql",
        literals.collect::<Vec<_>>().join(", ")
    );
    let parsed = indexer.sql("lake", &parse);
    assert_eq!(parsed.len(), statements.len());

    let tables = "SELECT table FROM system.columns WHERE database = currentDatabase() \
                  AND name = 'ledger' AND table != 'operation_results'";
    for table in indexer.sql("lake", tables).iter().map(|row| row["table"].as_str().unwrap()) {
        let has = |a: &str, b: &str| statements.iter().any(|it| it.contains(a) && it.contains(b));
        assert!(
            has(&format!(".{table}_local ON CLUSTER"), "ENGINE = ReplicatedReplacingMergeTree("),
            "{table}"
        );
        assert!(has(&format!(".{table} ON CLUSTER"), "_local', intDiv(ledger, 1000))"), "{table}");
    }
    let settings = "SELECT count() AS known FROM system.settings WHERE NOT is_obsolete AND name IN \
        ('distributed_foreground_insert', 'insert_quorum', 'insert_quorum_parallel', \
         'skip_unavailable_shards', 'fallback_to_stale_replicas_for_distributed_queries')";
    assert_eq!(indexer.sql("lake", settings)[0]["known"], 5);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_failure_and_not_wrong_usage() {
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(2);
    let mut command = indexer.command(&["decode", &chain, "--table", "ledgers"]);
    let output = command.stdout(std::fs::File::create("/dev/full").unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"), "{output:?}");
    assert_eq!(output.status.code(), Some(1));
}
