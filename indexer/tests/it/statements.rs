//! `statement`, from the stores and from a history archive.

use std::{fs, path::Path};

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{Address, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Op, Tx, entry, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{Asset, Memo};

use crate::support::{Indexer, text};

const TRADER: &str = "GCXV6EEBS7ICNTDTPWN2NMCTAG3LTXEHN4PLHUS6MFUKCB4BKAIOZLNX";
const DENSE: [&str; 4] = ["--from", "63092982", "--to", "63093001"];

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> i128 {
    value.as_str().unwrap().parse().unwrap()
}

/// The statement as JSON. The exit status must agree with it.
#[track_caller]
fn statement(indexer: &Indexer, args: &[&str], is_complete: bool) -> Value {
    let output = indexer.run(&[&["statement", "--format", "json"], args].concat());
    let statement: Value =
        serde_json::from_str(&output.exits((!is_complete).into()).stdout).unwrap();
    assert_eq!(statement["complete"], is_complete);
    statement
}

fn gaps(statement: &Value) -> Vec<String> {
    let spelled = |gap: &Value| {
        let range = &gap["ledgers"][0];
        format!("{} {}-{}", gap["reason"].as_str().unwrap(), range["first"], range["last"])
    };
    list(&statement["gaps"]).iter().map(spelled).collect()
}

#[track_caller]
fn assert_adds_up(asset: &Value) {
    let mut balance = number(&asset["opening"]);
    for line in list(&asset["lines"]) {
        balance += number(&line["change"]);
        assert_eq!(number(&line["balance"]), balance, "{line}");
    }
    assert_eq!((number(&asset["closing"]), &asset["balanced"]), (balance, &json!(true)));
}

#[test]
fn a_mainnet_trader_balances_in_every_asset_from_the_lake_or_from_the_bucket() {
    let Some(corpus) = corpus() else { return };
    let bucket = text(&corpus.join("ledgers/pubnet"));
    let whole = Indexer::new();
    whole.ok(&[&["ingest", &bucket], &DENSE[..]].concat());
    let found = statement(&whole, &[&[TRADER], &DENSE[..]].concat(), true);
    let assets = list(&found["assets"]);
    assert_eq!(assets.len(), 26);
    assert_eq!(assets.iter().map(|asset| list(&asset["lines"]).len()).sum::<usize>(), 144);
    assets.iter().for_each(assert_adds_up);

    let thin = Indexer::new();
    thin.ok(&[&["ingest", &bucket, "--lake-keep", "index"], &DENSE[..]].concat());
    assert_eq!(statement(&thin, &[TRADER, &bucket], true), found);
    assert_eq!(gaps(&statement(&thin, &[TRADER], false)), ["unreadable 63092984-63092988"]);
}

/// Ledgers 100 to 105, which close five seconds apart from 2026-05-31T23:59:50Z. In each Alice gets
/// its number in stroops. Gives her address.
pub(crate) fn write_payments(indexer: &Indexer) -> String {
    let alice = id::account("alice");
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(100)).closing_at(1_780_271_990);
    chain.open(entry::account(&alice, 25_000_000));
    let ledgers = (100..106).map(|amount| {
        let memo = if amount == 101 { "=cmd|\x1b[2J" } else { "rent" };
        let payment = Op::payment(alice.clone(), &Asset::Native, amount);
        let memo = Memo::Text(memo.try_into().unwrap());
        chain.close([Tx::new(id::account("bob"), [payment]).memo(memo)])
    });
    indexer.write_bucket("chain", &ledgers.collect::<Vec<_>>());
    Address::from(&alice).to_string()
}

#[test]
fn a_period_is_complete_only_where_the_index_has_all_of_it() {
    let indexer = Indexer::new();
    let alice = write_payments(&indexer);
    indexer.run(&["statement", &alice]).exits(1).logs(&["the stores are empty"]);
    indexer.ok(&["ingest", "chain", "--to", "103"]);
    indexer.ok(&["ingest", "chain", "--from", "105"]);
    let cases: [(&[&str], &[&str]); 8] = [
        (&[], &["not_indexed 104-104"]),
        (&["--to", "103"], &[]),
        (&["--from", "90", "--to", "101"], &["not_indexed 90-99"]),
        (&["--from", "200"], &["not_indexed 200-200"]),
        (&["--since", "2026-05-31", "--to", "101"], &["not_indexed 2-99"]),
        (&["--since", "2026-05-31T23:59:50Z", "--until", "2026-05-31"], &[]),
        (&["--since", "2026-06-01T00:00:12Z"], &["not_indexed 104-104"]),
        (&["--from", "105", "--until", "2026-06-01"], &["not_indexed 106-106"]),
    ];
    for (range, expected) in cases {
        let found = statement(&indexer, &[&[&*alice], range].concat(), expected.is_empty());
        assert_eq!(gaps(&found), expected, "{range:?}");
    }
    let csv = indexer.run(&["statement", &alice, "--format", "csv"]).exits(1).stdout;
    assert!(csv.lines().last().unwrap().starts_with(r#",,gap,,,,"not_indexed, 104: "#), "{csv}");
    let june = statement(&indexer, &[&alice, "--since", "2026-06-01", "--to", "103"], true);
    assert_eq!(june["ledgers"], json!({"first": 102, "last": 103}));
    assert_eq!(june["assets"][0]["opening"], "25000201");
    assert_adds_up(&june["assets"][0]);
    let rent = statement(&indexer, &[&alice, "--memo", "rent", "--to", "103"], true);
    assert_eq!(rent["assets"][0]["received"], "305");
}

#[test]
fn tables_and_csv_have_whole_units_and_keep_a_memo_as_text() {
    let indexer = Indexer::new();
    let alice = write_payments(&indexer);
    indexer.ok(&["ingest", "chain"]);
    let args = ["statement", &alice, "--from", "101", "--to", "101"];
    let table = indexer.ok(&args);
    for expected in ["0.0000101", "2.5000201", r"=cmd|\u001b[2J", "\ncomplete: "] {
        assert!(table.contains(expected), "no {expected:?} in\n{table}");
    }
    let csv = indexer.ok(&[&args[..], &["--format", "csv"]].concat());
    let rows: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    let picked: Vec<_> = rows.iter().map(|row| [2, 3, 4, 6, 8, 10].map(|at| row[at])).collect();
    let expected = [
        ["kind", "change", "balance", "memo", "name", "unit"],
        ["opening", "", "2.5000100", "", "native", "whole"],
        ["transfer", "0.0000101", "2.5000201", r"'=cmd|\u001b[2J", "native", "whole"],
        ["closing", "", "2.5000201", "", "native", "whole"],
    ];
    assert_eq!(picked, expected);
}

#[test]
fn a_token_of_unknown_decimals_is_marked_and_one_without_an_entry_is_a_gap() {
    let indexer = Indexer::new();
    let [token, vault] = ["token", "vault"].map(id::contract);
    let minted = event::new(token, [val::sym("mint"), val::address(vault)], val::i128(1_234));
    let call = Tx::new(id::account("bob"), [Op::call(token, "mint", []).event(minted)]);
    indexer.write_bucket("chain", &[Chain::new(&Network::generated(), LedgerSeq(9)).close([call])]);
    indexer.ok(&["ingest", "chain"]);
    let table = indexer.run(&["statement", &vault.to_string()]).exits(1).stdout;
    for expected in [", in smallest units", " 1234 ", "unknown", "unchecked_token", "INCOMPLETE"] {
        assert!(table.contains(expected), "no {expected:?} in\n{table}");
    }
    statement(&indexer, &[&vault.to_string(), "--asset", "native"], true);
}

#[test]
fn tokens_that_a_stranger_sends_can_be_left_out_and_no_other_gap_with_them() {
    let indexer = Indexer::new();
    let alice = id::account("alice");
    let tokens = ["spam", "more spam"].map(id::contract);
    let spam = tokens.map(|token| {
        let topics = [val::sym("mint"), val::address(&alice)];
        let call = Op::call(token, "mint", []).event(event::new(token, topics, val::i128(1)));
        Tx::new(id::account("mallory"), [call])
    });
    let paid = Tx::new(id::account("bob"), [Op::payment(alice.clone(), &Asset::Native, 7)]);
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(9));
    indexer.write_bucket("chain", &[chain.close(spam), chain.close([paid])]);
    indexer.ok(&["ingest", "chain"]);

    let alice = Address::from(&alice).to_string();
    let one = tokens[0].to_string();
    let table = indexer.run(&["statement", &alice, "--except-asset", &one]).exits(1).stdout;
    let both = table.split_once("--except-asset ").unwrap().1.trim();
    let args = [&*alice, "--except-asset", both];
    let rest = statement(&indexer, &args, true);
    assert_eq!(list(&rest["assets"]).len(), 1);
    assert_adds_up(&rest["assets"][0]);
    let longer = statement(&indexer, &[&args[..], &["--to", "11"]].concat(), false);
    assert_eq!(gaps(&longer), ["not_indexed 11-11"]);
    let table = indexer.run(&["statement", &alice, "--to", "11"]).exits(1).stdout;
    assert!(table.contains("INCOMPLETE: lines may be missing"), "{table}");
}

#[test]
fn more_lines_than_are_buffered_come_back_in_order() {
    let indexer = Indexer::new();
    let alice = id::account("alice");
    let assets = [Asset::Native, id::asset("USD", &id::account("issuer"))];
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(100));
    // A payment to oneself changes no entry, which keeps the ledgers small.
    let payment =
        |number: i64| Op::payment(alice.clone(), &assets[usize::from(number % 2 == 0)], number);
    let tx =
        |hundred: i64| Tx::new(alice.clone(), (hundred * 100..(hundred + 1) * 100).map(payment));
    let ledgers: Vec<_> = (0..20).map(|it| chain.close((it * 10..(it + 1) * 10).map(tx))).collect();
    indexer.write_bucket("chain", &ledgers);
    indexer.ok(&["ingest", "chain", "--source", "sdex"]);
    let found = statement(&indexer, &[&Address::from(&alice).to_string()], true);
    assert_adds_up(&found["assets"][0]);
    let amounts = list(&found["assets"][1]["lines"]).iter().map(|line| number(&line["amount"]));
    assert!(amounts.eq((0..20_000).step_by(2)));
}

/// Writes a `stellar-core.cfg` of the validators of 2017, as an operator would.
fn write_validators(indexer: &Indexer, corpus: &Path) -> String {
    let list_of = |name: &str| fs::read(corpus.join("archives/validators").join(name)).unwrap();
    let known: Value = serde_json::from_slice(&list_of("pubnet-2017.json")).unwrap();
    let mut lines = vec![format!("NETWORK_PASSPHRASE={}", known["network"])];
    for organisation in list(&known["organisations"]) {
        let domain = format!("HOME_DOMAIN={}", organisation["name"]);
        lines.push(format!("[[HOME_DOMAINS]]\n{domain}\nQUALITY=\"HIGH\""));
        for (index, key) in list(&organisation["validators"]).iter().enumerate() {
            lines.push(format!("[[VALIDATORS]]\nNAME=\"node{index}\"\n{domain}\nPUBLIC_KEY={key}"));
        }
    }
    text(&indexer.write("stellar-core.cfg", lines.join("\n")))
}

/// With no stores: their settings are not even URLs.
fn storeless() -> Indexer {
    Indexer::unconfigured().with("LEDGERPROOF_LAKE", "no").with("LEDGERPROOF_SERVED", "no")
}

/// The statement of a known answer's account and period, which must equal that answer.
#[track_caller]
fn known_answer(indexer: &Indexer, corpus: &Path, name: &str, validators: &str) -> Value {
    let file = fs::read(corpus.join(format!("expected/statement-{name}.json"))).unwrap();
    let expected: Value = serde_json::from_slice(&file).unwrap();
    let archive = text(&corpus.join("archives").join(name));
    let from = (expected["opening_checkpoint"].as_u64().unwrap() + 1).to_string();
    let to = expected["closing_checkpoint"].to_string();
    let account = expected["account"].as_str().unwrap();
    let args = [account, "--history-archive", &archive, "--validators", validators];
    let args = [&args[..], &["--from", &from, "--to", &to]].concat();
    let found = statement(indexer, &args, list(&expected["needs_meta"]).is_empty());

    assert_eq!(list(&found["assets"]).len(), list(&expected["assets"]).len());
    for known in list(&expected["assets"]) {
        let asset = list(&found["assets"]).iter().find(|it| it["name"] == known["asset"]).unwrap();
        let moved = number(&asset["received"]) - number(&asset["sent"]);
        let figures = [number(&asset["opening"]), moved, number(&asset["closing"])];
        assert_eq!(
            figures,
            ["opening", "moved", "closing"].map(|it| i128::from(known[it].as_i64().unwrap()))
        );
        assert_eq!(asset["balanced"], known["balances"]);
        let own = list(&expected["lines"]).iter().filter(|line| line["asset"] == known["asset"]);
        let own = own.map(|it| {
            let to = if it["to"] == "fee_pool" { &Value::Null } else { &it["to"] };
            json!([it["ledger"], it["tx"], it["kind"], it["source"], to, it["amount"].to_string()])
        });
        let columns = ["ledger", "tx_hash", "kind", "from_address", "to_address", "amount"];
        let lines = list(&asset["lines"]).iter().map(|line| json!(columns.map(|it| &line[it])));
        assert_eq!(lines.collect::<Vec<_>>(), own.collect::<Vec<_>>());
    }
    found
}

#[test]
fn a_statement_of_2017_is_proven_from_the_validators_signatures() {
    let Some(corpus) = corpus() else { return };
    let indexer = storeless();
    let validators = write_validators(&indexer, &corpus);
    let whole = known_answer(&indexer, &corpus, "pubnet-2017", &validators);
    assert_adds_up(&whole["assets"][0]);

    let archive = text(&corpus.join("archives/pubnet-2017"));
    let args = |validators, from, to| {
        let account = whole["address"].as_str().unwrap();
        [
            account,
            "--history-archive",
            &archive,
            "--validators",
            validators,
            "--from",
            from,
            "--to",
            to,
        ]
    };
    let lines = list(&whole["assets"][0]["lines"]);
    for (from, to, kept) in [("12000089", "12000300", 1..3), ("11999999", "12000012", 0..1)] {
        let part = statement(&indexer, &args(&validators, from, to), true);
        assert_eq!(list(&part["assets"][0]["lines"]), &lines[kept]);
        assert_adds_up(&part["assets"][0]);
    }
    // Today's list has these three keys, but they alone are no quorum of it.
    let today =
        indexer.run(&[&["statement"], &args("pubnet", "12000000", "12000063")[..]].concat());
    assert_eq!(today.exits(1).logs(&["not anchored"]).stdout, "");
}

#[test]
fn an_archive_takes_no_dates() {
    let args = ["statement", TRADER, "--history-archive", "archive", "--validators", "testnet"];
    let dated = storeless().run(&[&args[..], &["--since", "1d", "--to", "3"]].concat());
    dated.exits(2).logs(&["cannot be used with"]);
}

#[test]
fn a_call_whose_events_no_archive_has_is_named() {
    let Some(corpus) = corpus() else { return };
    let found = known_answer(&storeless(), &corpus, "testnet-2025", "testnet");
    assert_eq!(gaps(&found), ["needs_meta 4491-4491"]);
    let detail = found["gaps"][0]["detail"].as_str().unwrap();
    assert!(detail.contains("4aa34696eb5de3e776a0d39a6c36938b") && detail.contains("BUCKET"));

    let archive = text(&corpus.join("archives/testnet-2025"));
    let other_ledger =
        text(&corpus.join("history-archive/ledgers-it-covers/FFFFEE81--4478.xdr.zst"));
    let args = [found["address"].as_str().unwrap(), &other_ledger, "--history-archive", &archive];
    let args = [&args[..], &["--validators", "testnet", "--from", "4480", "--to", "4543"]].concat();
    let lacking = statement(&storeless(), &args, false);
    assert!(lacking["gaps"][0]["detail"].as_str().unwrap().ends_with("not in the bucket"));
}

#[test]
fn an_issuers_statement_is_incomplete_where_a_call_changed_only_contracts_balances() {
    let Some(corpus) = corpus() else { return };
    // Ledger 789 changed a contract's balance of its BLND, and no trustline.
    let issuer = "GATALTGTWIOT6BUDBCZM3Q4OQ4BO2COLOAZ7IYSKPLC2PMSOPPGF5V56";
    let archive = text(&corpus.join("archives/testnet-2025"));
    let args = [issuer, "--history-archive", &archive, "--validators", "testnet"];
    let args = [&args[..], &["--from", "768", "--to", "831"]].concat();
    let found = statement(&storeless(), &args, false);
    assert!(gaps(&found).iter().all(|gap| gap.starts_with("needs_meta")), "{found:#}");
}
