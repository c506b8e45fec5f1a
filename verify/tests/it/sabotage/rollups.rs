//! Faults in the rollups. A candle is blamed on its first ledger, and a price on its own.

use ledgerproof_core::{
    LedgerRange,
    rollup::CANDLE_COLUMNS,
    served::ServedTable,
    table::{Column, Kind},
};
use ledgerproof_report::Storage;
use ledgerproof_verify::VerifyOptions;

use super::Trial;
use crate::support::assert_ok;

/// Another value of the column's SQL type.
fn change(table: &str, Column { name, kind, .. }: &Column) -> (String, String) {
    let value = match kind {
        Kind::Number => "-1".to_owned(),
        Kind::Amount => format!("coalesce({name}, 0) + 1"),
        Kind::Time => format!("{name} + interval '1 second'"),
        _ => format!("'<b>{name}</b>'"),
    };
    (format!("change {name}"), format!("UPDATE {table} SET {name} = {value}"))
}

/// Each fault's name, and its statement less the row that it picks.
fn faults(table: &str, columns: &[Column], phantom: &str) -> Vec<(String, String)> {
    let row = format!("jsonb_populate_record(it, jsonb_build_object({phantom}))");
    let add = format!("INSERT INTO {table} SELECT ({row}).* FROM {table} it");
    let whole_rows = [("drop a row", format!("DELETE FROM {table}")), ("add a phantom", add)];
    let changes = columns.iter().map(|column| change(table, column));
    whole_rows.map(|(what, sql)| (what.to_owned(), sql)).into_iter().chain(changes).collect()
}

pub(super) async fn damage_rollups(trial: &mut Trial) {
    let prices = ServedTable::OracleUpdates.columns();
    // Of the columns, one of each kind: whole rows are compared, and every column is read.
    let some = |columns: &[Column], names: &[&str]| -> Vec<Column> {
        columns.iter().filter(|column| names.contains(&column.name)).copied().collect()
    };
    let all_but_place: Vec<_> =
        CANDLE_COLUMNS.iter().filter(|it| it.name != "first_ledger").copied().collect();
    let longer = some(CANDLE_COLUMNS, &["trades", "high_quote"]);
    let of_prices = some(prices, &["asset", "price", "published_at"]);
    let targets = [
        ("candles", "period = 'day'", faults("candles", &longer, "'quote', 'junk'")),
        ("latest_prices", "true", faults("latest_prices", &of_prices, "'source', 'nobody'")),
        ("candles", "period = 'hour'", faults("candles", &longer, "'starts_at', 'epoch'")),
        ("candles", "period = 'minute'", faults("candles", &all_but_place, "'source', 'nobody'")),
    ];
    let mut waiting: Vec<_> = (targets.iter())
        .flat_map(|(table, rows, faults)| faults.iter().map(move |it| (*table, *rows, it)))
        .collect();
    while !waiting.is_empty() {
        // A wrong hour hides its day, so no two faults of a round share a market.
        let mut markets = vec!["''".to_owned()];
        for fault in std::mem::take(&mut waiting) {
            if !plant(trial, fault, &mut markets).await {
                waiting.push(fault);
            }
        }
        assert!(!trial.planted.is_empty(), "the generator gives no rollups to damage");
        trial.judge(Storage::Served).await;
    }
    excuse_dirty_rollups(trial).await;
}

/// Returns false if no row has a ledger to itself in this round.
async fn plant(
    trial: &mut Trial,
    (table, rows, (what, sql)): (&'static str, &str, &(String, String)),
    markets: &mut Vec<String>,
) -> bool {
    let (ledger, market) = match table {
        "candles" if rows.contains("minute") => ("first_ledger", "'-'"),
        "candles" => ("first_ledger", "source || base || quote"),
        _ => ("ledger", "'-'"),
    };
    let free = format!(
        "SELECT {ledger}, ctid::text, {market} FROM {table} \
         WHERE {rows} AND {market} NOT IN ({}) ORDER BY 1, 2",
        markets.join(", "),
    );
    for row in trial.world.served_sql(&free).await {
        let Some(ledger) = trial.claim([row[0].to_string().parse().unwrap()]) else { continue };
        let [place, market] = [1, 2].map(|index| row[index].as_str().unwrap());
        trial.world.served_sql(&format!("{sql} WHERE ctid = '{place}'")).await;
        markets.extend((market != "-").then(|| format!("'{market}'")));
        let name = format!("served {table} ({rows}): {what}").replace(" (true)", "");
        trial.plant(name, ledger, &["reconcile"], Some(table));
        return true;
    }
    false
}

/// As between a commit and the refresh that follows it.
async fn excuse_dirty_rollups(trial: &Trial) {
    let world = &trial.world;
    let unrefreshed = [
        "INSERT INTO dirty_candles (source, base, quote, minute, first_ledger, last_ledger) \
         SELECT source, base, quote, starts_at, first_ledger, last_ledger FROM candles \
         WHERE period = 'minute'",
        "INSERT INTO dirty_prices (source, contract, asset, quote) \
         SELECT source, contract, asset, quote FROM latest_prices",
        "UPDATE candles SET trades = 0",
        "DELETE FROM latest_prices",
    ];
    for sql in unrefreshed {
        world.served_sql(sql).await;
    }
    assert_ok(&world.verify_alone(&VerifyOptions::default()).await);
    world.pipeline().served().store().refresh_rollups().await.unwrap();
    assert_eq!(world.pipeline().digest(LedgerRange::ALL).await.unwrap(), trial.digest);
}
