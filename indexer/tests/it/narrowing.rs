//! Settings under which rows would go are stored only by a command that has shown its whole plan.

use crate::support::Indexer;

const FACTORY: &str = "CBT4EZLSD6KZCOBQAYZ7PTJN6TAHYZMS25VH4Z3MXEI5MCSPIPB2HJOK";
const OPENED: &str = r#"
    [[sources.dex.events]]
    name = "opened"
    topics = "\"SoroswapFactory\", 'new_pair'"
    body = "{pair: contract}"
    announces = "pair"
    recursive = true"#;
const SWAP: &str = r#"
    [[sources.dex.events]]
    name = "swap"
    topics = "\"SoroswapPair\", 'swap'"
    body = "{to: address}""#;

fn declare(indexer: &Indexer, events: &str) {
    indexer.write("ledgerproof.toml", format!("[sources.dex]\nfactories = ['{FACTORY}']{events}"));
}

#[test]
fn a_changed_declaration_is_refused_by_ingest_and_applied_by_a_rebuild_as_planned() {
    let indexer = Indexer::without_lake().with("LEDGERPROOF_WINDOW", "5");
    let chain = indexer.generate(24);
    declare(&indexer, OPENED);
    indexer.ok(&["ingest", &chain, "--source", "dex"]);
    let both = format!("{OPENED}{SWAP}");
    declare(&indexer, &both);
    indexer.ok(&["ingest", &chain]);
    let rows = indexer.stored_rows();

    let typo = both.replace("new_pair", "new_pairs");
    let retyped = both.replace("address", "u32");
    let moved = format!("{SWAP}{OPENED}");
    for events in [&retyped, &moved, &both.replace("recursive = true", ""), &typo] {
        declare(&indexer, events);
        indexer.run(&["ingest", &chain]).exits(2).logs(&["rebuild --source dex"]);
    }
    indexer.run(&["rebuild", "--source", "dex", "--write"]).exits(1).logs(&["name a bucket"]);
    let rebuild = ["rebuild", &chain, "--source", "dex"];
    indexer.ok(&[&rebuild[..], &["--from", "1030", "--write"]].concat());
    let plan = indexer.json(&[&rebuild[..], &["--format", "json"]].concat());
    assert_eq!(indexer.stored_rows(), rows);

    indexer.ok(&[&rebuild[..], &["--write"]].concat());
    let removed = rows.len() - indexer.stored_rows().len();
    assert!(removed > 0 && plan["sources"][0]["removed"] == removed, "{removed}: {plan}");
    assert_eq!(indexer.ok(&["ingest", &chain]), "nothing was written\n");
    indexer.ok(&["verify", &chain]);
}

#[test]
fn an_admitted_contract_gets_no_other_role_or_tokens() {
    let indexer = Indexer::without_lake();
    let chain = indexer.generate(24);
    let declared = format!("{OPENED}{SWAP}");
    declare(&indexer, &declared);
    indexer.ok(&["ingest", &chain, "--source", "soroswap,dex"]);
    let rows = indexer.stored_rows();
    let pair = indexer.sql("served", "SELECT contract FROM announcements WHERE source = 'dex'");
    let pair = pair[0]["contract"].as_str().unwrap();

    let add = |entry: &[&str]| {
        indexer.run(&[&["registry", "add", "soroswap", "--bucket", &chain], entry].concat())
    };
    add(&[FACTORY, "--role", "pair"]).exits(2).logs(&["already belongs to soroswap as a factory"]);
    add(&[pair, "--role", "factory"]).exits(2).logs(&["as a pair"]);
    add(&[pair, "--role", "pair", "--token", &format!("native,{FACTORY}")]).exits(2);
    add(&[pair, "--role", "pair"]).exits(0);
    let file = format!("[sources.dex]\nfactories = ['{FACTORY}', '{pair}']{declared}");
    indexer.write("ledgerproof.toml", file);
    indexer.run(&["ingest", &chain]).exits(2).logs(&["already belongs to dex"]);
    assert_eq!(indexer.stored_rows(), rows);
}

#[test]
fn a_prune_that_cannot_do_all_of_its_plan_changes_nothing() {
    let indexer = Indexer::without_lake();
    let chain = indexer.generate(12);
    indexer.ok(&["fixture", "generate", "--out", "other", "--ledgers", "12", "--seed", "2"]);
    indexer.ok(&["fixture", "generate", "--out", "short", "--ledgers", "6"]);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    let rows = indexer.stored_rows();
    let prune = ["prune", "--keep-assets", "native", "--drop-source", "sdex", "--write"];
    for (bucket, why) in [(&[][..], "name a bucket"), (&["short"], "absent"), (&["other"], "part")]
    {
        indexer.run(&[&prune[..], bucket].concat()).exits(1).logs(&[why]);
        assert_eq!(indexer.ok(&["ingest", &chain]), "nothing was written\n");
    }
    indexer.ok(&["ingest", &chain, "--disable-source", "sep41"]);
    indexer.run(&[&prune[..], &[&chain]].concat()).exits(2).logs(&["sep41 is off"]);
    indexer.write("ledgerproof.toml", "source = 'all'");
    indexer.run(&["ingest", &chain]).exits(0).logs(&["turns them on: sep41"]);
    assert_eq!(indexer.stored_rows(), rows);
}

#[test]
fn dropping_a_source_does_not_apply_the_files_retention() {
    let indexer = Indexer::without_lake();
    let chain = indexer.generate(14);
    indexer.ok(&["ingest", &chain, "--source", "sdex"]);
    let rows = indexer.stored_rows();
    indexer.write("ledgerproof.toml", "keep_served = 2026-06-01");
    indexer.ok(&["prune", "--drop-source", "rozo", "--write"]);
    assert_eq!(indexer.stored_rows(), rows);
    indexer.ok(&["prune", "--write"]);
    assert!(indexer.stored_rows().len() < rows.len());
}
