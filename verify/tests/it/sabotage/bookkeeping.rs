//! Faults in the served tier's `ledgers`, `assets`, `coverage` and `contracts`.

use ledgerproof_report::Storage;

use super::{FIRST, LEDGERS, Planted, Trial};

const LAST: u32 = FIRST + LEDGERS - 1;
const IMPOSTOR: &str = "CAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABSC4";

impl Trial {
    /// `#` in the statement stands for the ledger. A statement that changes nothing fails the test.
    async fn damage(&mut self, table: &'static str, what: &str, ledger: Option<u32>, sql: &str) {
        let sql = sql.replace('#', &ledger.unwrap_or_default().to_string());
        let changed = self.world.served_sql(&format!("{sql} RETURNING 1")).await;
        assert!(!changed.is_empty(), "{sql}");
        self.used.extend(ledger);
        let name = format!("served {table}: {what}");
        let gates = vec!["reconcile"];
        self.planted.push(Planted { name, ledger, gates, table: Some(table) });
    }

    async fn number(&self, sql: &str) -> u32 {
        self.world.served_sql(sql).await[0][0].to_string().parse().unwrap()
    }
}

pub(super) async fn damage_shared_tables(trial: &mut Trial) {
    let links = [
        ("drop a row", "DELETE FROM ledgers"),
        ("change hash", "UPDATE ledgers SET hash = 'junk'"),
        ("change previous_hash", "UPDATE ledgers SET previous_hash = hash"),
        ("shift a time", "UPDATE ledgers SET closed_at = closed_at + interval '1 microsecond'"),
        ("change has_classic_events", "UPDATE ledgers SET has_classic_events = false"),
        ("change ledger", "UPDATE ledgers SET ledger = -5"),
    ];
    for ((what, sql), ledger) in links.into_iter().zip(FIRST + 30..) {
        trial.damage("ledgers", what, Some(ledger), &format!("{sql} WHERE ledger = #")).await;
    }
    trial.used.extend(0..FIRST);
    let sql = "INSERT INTO ledgers VALUES (#, '', '', now(), true)";
    trial.damage("ledgers", "add a phantom", Some(LAST + 50), sql).await;
    let sql = "INSERT INTO trades SELECT (jsonb_populate_record(it, '{\"ledger\": #}')).* \
               FROM trades it LIMIT 1";
    trial.damage("trades", "add a phantom beyond all coverage", Some(LAST + 60), sql).await;

    // Where an asset is first used depends on the source, and a finding names one such ledger.
    let named = "SELECT asset FROM assets WHERE name != 'native' ORDER BY asset LIMIT 1";
    let assets = [
        ("drop a row", format!("DELETE FROM assets WHERE asset = ({named})")),
        ("change name", "UPDATE assets SET name = 'junk' WHERE name = 'native'".to_owned()),
    ];
    trial.used.extend(FIRST..FIRST + 25);
    for (what, sql) in assets {
        let key = &trial.world.served_sql(&format!("{sql} RETURNING asset")).await[0][0];
        let name = format!("served assets: {what}");
        let gates = vec!["reconcile"];
        let key = key.as_str().unwrap();
        let uses = format!("SELECT min(ledger) FROM holdings WHERE asset = '{key}'");
        let ledger = Some(trial.number(&uses).await);
        trial.planted.push(Planted { name, ledger, gates, table: Some("assets") });
    }
    let sql = format!("INSERT INTO assets VALUES ('{IMPOSTOR}', 'native')");
    trial.damage("assets", "add a phantom", None, &sql).await;
    trial.judge(Storage::Served).await;
}

pub(super) async fn forge_registry(trial: &mut Trial) {
    trial.used.extend(FIRST..=LAST + 9);
    let coverage = [
        ("drop a row", FIRST, "DELETE FROM coverage WHERE source = 'band'"),
        ("shrink a range", LAST, "UPDATE coverage SET last_ledger = # - 1 WHERE source = 'sdex'"),
        ("stretch a range", LAST + 9, "UPDATE coverage SET last_ledger = # WHERE source = 'comet'"),
        ("change version", FIRST + 1, "UPDATE coverage SET version = 99 WHERE source = 'rozo'"),
        ("add a phantom", FIRST + 2, "INSERT INTO coverage VALUES ('nobody', #, #, 1, 1, false)"),
    ];
    for (what, ledger, sql) in coverage {
        trial.damage("coverage", what, Some(ledger), sql).await;
    }

    let announced = "FROM contracts WHERE source = 'soroswap' AND ledger IS NOT NULL";
    let first = trial.number(&format!("SELECT min(ledger) {announced}")).await;
    let last = trial.number(&format!("SELECT max(ledger) {announced}")).await;
    let sql = format!("DELETE {announced} AND ledger = #");
    trial.damage("contracts", "drop a row", Some(first), &sql).await;
    let sql = "UPDATE contracts SET tokens = '[]' WHERE source = 'soroswap' AND ledger = #";
    trial.damage("contracts", "change tokens", Some(last), sql).await;
    let sql = "UPDATE contracts SET role = 'junk' WHERE source = 'reflector'";
    trial.damage("contracts", "change a trust root", None, sql).await;
    let sql =
        format!("INSERT INTO contracts VALUES ('nobody', '{IMPOSTOR}', '', '[]', '', NULL, NULL)");
    trial.damage("contracts", "add a phantom", None, &sql).await;

    // Both tables agree, so only a fresh derivation can tell.
    let ledger = FIRST + 50;
    let sql = format!(
        "WITH listed AS (INSERT INTO contracts \
             VALUES ('soroswap', '{IMPOSTOR}', 'pair', '[]', 'announced', NULL, #)) \
         INSERT INTO announcements SELECT 'soroswap', 'forged', ledger, closed_at, 'proven', hash, \
             0, 0, 0, '{IMPOSTOR}', 'pair', '[]', 'announced', NULL FROM ledgers WHERE ledger = #"
    );
    trial.damage("contracts", "admit an impostor, with an announcement", Some(ledger), &sql).await;
    trial.judge(Storage::Served).await;
}
