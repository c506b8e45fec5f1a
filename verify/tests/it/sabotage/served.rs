//! Faults in the tables that sources write.

use ledgerproof_core::{
    served::ServedTable,
    table::{Column, Kind},
};
use ledgerproof_report::Storage;

use super::Trial;
use crate::support::publish_report;

/// Another value of the column's SQL type.
fn changed(Column { name, kind, .. }: &Column) -> String {
    match kind {
        Kind::Bool => format!("NOT {name}"),
        Kind::Number => "-1".to_owned(),
        Kind::Fee | Kind::Amount => format!("{name} + 1"),
        Kind::Time => "'infinity'".to_owned(),
        Kind::Json => r#"'{"<script>": "\u001b[2J"}'"#.to_owned(),
        _ => "'<b>junk</b>'".to_owned(),
    }
}

/// Copies the row with some columns changed.
fn copy(table: ServedTable, changes: &str) -> String {
    let row = format!("jsonb_populate_record(it, jsonb_build_object({changes}))");
    format!("INSERT INTO {table} SELECT ({row}).* FROM {table} it")
}

/// Each fault's name, its statement less the row that it picks, and the gates that must catch it.
fn faults(table: ServedTable) -> Vec<(String, String, Vec<&'static str>)> {
    let shift = format!("UPDATE {table} SET closed_at = closed_at + interval '1 second'");
    let mut faults = vec![
        ("drop a row".to_owned(), format!("DELETE FROM {table}"), vec![]),
        ("double a row under another key".into(), copy(table, "'id', id || '-2'"), vec![]),
        ("add a phantom".into(), copy(table, "'source', 'nobody'"), vec![]),
        ("shift a time".into(), shift, vec!["timestamps"]),
    ];
    // The columns that all tables share are changed in the first only.
    let shared = ServedTable::Trades.columns().iter().take_while(|it| it.name != "sold_asset");
    let is_own =
        |column: &&Column| table == ServedTable::Trades || !shared.clone().any(|it| it == *column);
    for column in table.columns().iter().filter(is_own).filter(|column| column.name != "ledger") {
        let sql = format!("UPDATE {table} SET {} = {}", column.name, changed(column));
        let gates = if column.kind == Kind::Time { vec!["timestamps"] } else { vec![] };
        faults.push((format!("change {}", column.name), sql, gates));
    }
    faults
}

/// The rarest rows get their ledgers first. What finds no free ledger waits for the next round.
pub(super) async fn damage_every_table(trial: &mut Trial) {
    let mut waiting = Vec::new();
    for &table in ServedTable::ALL {
        let sql = format!("SELECT DISTINCT ledger FROM {table} ORDER BY 1");
        let rows = trial.world.served_sql(&sql).await;
        let ledgers: Vec<u32> =
            rows.iter().map(|row| row[0].to_string().parse().unwrap()).collect();
        assert!(!ledgers.is_empty(), "the generator gives {table} no rows to damage");
        waiting.extend(faults(table).into_iter().map(|fault| (table, ledgers.clone(), fault)));
    }
    waiting.sort_by_key(|(_, ledgers, _)| ledgers.len());
    let mut is_first = true;
    while !waiting.is_empty() {
        for (table, ledgers, fault) in std::mem::take(&mut waiting) {
            let Some(ledger) = trial.claim(ledgers.clone()) else {
                waiting.push((table, ledgers, fault));
                continue;
            };
            let (what, sql, mut gates) = fault;
            let row = format!(
                "SELECT ledger, id, source FROM {table} WHERE ledger = {ledger} ORDER BY id LIMIT 1"
            );
            trial.world.served_sql(&format!("{sql} WHERE (ledger, id, source) = ({row})")).await;
            gates.push("reconcile");
            trial.plant(format!("served {table}: {what}"), ledger, &gates, Some(table.name()));
        }
        let report = trial.judge(Storage::Served).await;
        if std::mem::take(&mut is_first) {
            publish_report("sabotaged", &report);
        }
    }
}
