//! Faults in the lake, made with SQL.

use ledgerproof_core::{
    lake::LakeTable,
    table::{Column, Kind},
};
use ledgerproof_report::Storage;

use super::{FIRST, LEDGERS, Trial};

const BOTH: &[&str] = &["chain", "census"];
const ACCOUNT: &str = "GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF";

fn stored_tables() -> impl Iterator<Item = LakeTable> {
    [LakeTable::Ledgers].into_iter().chain(LakeTable::CHILDREN)
}

/// Picks one row of a ledger.
fn first_row(table: LakeTable, ledger: u32) -> String {
    let key = table.key().iter().map(|column| format!(" AND {column} = 0"));
    format!("ledger = {ledger}{}", key.collect::<String>())
}

/// Another value: a plausible one where the kind allows, and else garbage.
fn changed(Column { name, kind, .. }: &Column) -> String {
    match kind {
        Kind::Bool => format!("NOT {name}"),
        Kind::Number | Kind::Fee => format!("ifNull({name}, 0) + 1"),
        Kind::Time => format!("{name} + INTERVAL 1 SECOND"),
        Kind::Hash => "SHA256('other')".to_owned(),
        Kind::Xdr => format!("concat(ifNull({name}, ''), 'junk')"),
        Kind::Address => format!("'{ACCOUNT}'"),
        _ => "'junk'".to_owned(),
    }
}

impl Trial {
    /// Ends the round first if every ledger has a fault.
    async fn next_ledger(&mut self) -> u32 {
        if self.used.len() == LEDGERS as usize {
            self.judge(Storage::Lake).await;
        }
        self.claim(FIRST..FIRST + LEDGERS).unwrap()
    }

    /// ClickHouse refuses to update the column that picks a row's newest version.
    async fn rewrite(&self, table: LakeTable, row: &str, column: &str, value: &str) {
        let sql = if column == "extractor_version" {
            format!(
                "INSERT INTO {table} SELECT * REPLACE ({value} AS {column}) FROM {table} WHERE {row}"
            )
        } else {
            format!("ALTER TABLE {table} UPDATE {column} = {value} WHERE {row}")
        };
        self.world.lake_sql(&sql).await;
    }
}

pub(super) async fn change_every_column(trial: &mut Trial) {
    for table in stored_tables() {
        let is_key = |name| name == "ledger" || table.key().contains(&name);
        for column in table.columns().iter().filter(|column| !is_key(column.name)) {
            let ledger = trial.next_ledger().await;
            trial.rewrite(table, &first_row(table, ledger), column.name, &changed(column)).await;
            trial.plant(format!("lake {table}: change {}", column.name), ledger, &["chain"], None);
        }
    }
    trial.judge(Storage::Lake).await;
}

pub(super) async fn drop_and_add_rows(trial: &mut Trial) {
    for table in LakeTable::CHILDREN {
        let name = Some(table.name());
        let key = table.key().last().unwrap();
        let copy = |row: String, change: &str| {
            format!(
                "INSERT INTO {table} SELECT * REPLACE ({change}) FROM (SELECT * FROM {table} WHERE {row})"
            )
        };
        let ledger = trial.next_ledger().await;
        let row = first_row(table, ledger);
        trial.world.lake_sql(&format!("ALTER TABLE {table} DELETE WHERE {row}")).await;
        trial.plant(format!("lake {table}: drop a row"), ledger, BOTH, name);

        let ledger = trial.next_ledger().await;
        let change = format!("toUInt32(9000) AS {key}");
        trial.world.lake_sql(&copy(first_row(table, ledger), &change)).await;
        trial.plant(format!("lake {table}: double a row under another key"), ledger, BOTH, name);

        let ledger = trial.next_ledger().await;
        let change = format!("toUInt32({ledger}) AS ledger");
        trial.world.lake_sql(&copy(first_row(table, FIRST + LEDGERS - 1), &change)).await;
        trial.plant(format!("lake {table}: add a phantom"), ledger, &["chain"], name);
    }

    let index = "transaction_hashes";
    let single_steps = [
        ("ledgers", "drop a row", "ALTER TABLE ledgers DELETE WHERE ledger = #"),
        ("ledgers", "drop a row, lightly", "DELETE FROM ledgers WHERE ledger = #"),
        (
            "ledgers",
            "an impossible time",
            "ALTER TABLE ledgers UPDATE closed_at = '1901-01-01' WHERE ledger = #",
        ),
        (
            "transactions",
            "an address that is none",
            "ALTER TABLE transactions UPDATE source_account = '\\xff\\e[2J' WHERE ledger = #",
        ),
        (index, "drop rows", "ALTER TABLE transaction_hashes DELETE WHERE ledger = #"),
        (index, "add a phantom", "INSERT INTO transaction_hashes SELECT #, 7"),
    ];
    for (table, what, sql) in single_steps {
        let ledger = trial.next_ledger().await;
        trial.world.lake_sql(&sql.replace('#', &ledger.to_string())).await;
        trial.plant(format!("lake {table}: {what}"), ledger, &["chain"], Some(table));
    }

    let ledger = trial.next_ledger().await;
    trial.world.lake().remove(&crate::support::range(ledger, ledger).into()).await.unwrap();
    trial.plant("lake: drop a whole ledger".into(), ledger, &["chain"], Some("ledgers"));

    let last = FIRST + LEDGERS - 1;
    let beyond = trial.claim([FIRST + 1_000]).unwrap();
    let source = format!("(SELECT * FROM ledgers WHERE ledger = {last})");
    let sql = format!(
        "INSERT INTO ledgers SELECT * REPLACE (toUInt32({beyond}) AS ledger) FROM {source}"
    );
    trial.world.lake_sql(&sql).await;
    trial.plant("lake ledgers: add a phantom".into(), beyond, &["chain"], None);
    trial.judge(Storage::Lake).await;
}
