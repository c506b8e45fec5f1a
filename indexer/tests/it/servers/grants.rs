//! Users with the manual's grants and no others.

use std::process::Command;

use ledgerproof_containers::{
    Service::{Lake, Served},
    installed_postgres_program,
};

use super::{OwnServers, as_user, documented_sql, user_xml};
use crate::{
    api::Server,
    support::{Indexer, text},
};

#[test]
fn the_documented_users_can_do_their_work_and_readers_cannot_write() {
    let servers = OwnServers::new();
    let grants = documented_sql("ClickHouse");
    let users = [
        user_xml("indexer", "default", grants, "indexer"),
        user_xml("reader", "default", grants, "reader"),
        user_xml("fixed", "fixed", "GRANT SELECT ON ledgerproof.* TO fixed;", "fixed"),
    ];
    let profiles = "<profiles><fixed><readonly>1</readonly></fixed></profiles>";
    servers.configure("users.d", &format!("{profiles}<users>{}</users>", users.concat()));
    let endpoints = servers.up(&[Lake, Served]);
    let lake = endpoints.lake.unwrap();
    let served = endpoints.served.unwrap();
    let connected = |lake_user, served_user| {
        (Indexer::unconfigured().with("LEDGERPROOF_LAKE", &as_user(&lake, lake_user)))
            .with("LEDGERPROOF_SERVED", &as_user(&served, served_user))
    };
    let writer = connected("indexer", "indexer");
    let script = format!("DROP DATABASE ledgerproof;\n{}", documented_sql("Postgres"));
    let psql = Command::new(installed_postgres_program("psql", 18).unwrap())
        .args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file"])
        .arg(writer.write("users.sql", script))
        .arg(format!("{served}?dbname=postgres"))
        .status();
    assert!(psql.unwrap().success());

    let chain = writer.generate(8);
    writer.ok(&["ingest", &chain, "--watch", "all"]);
    writer.sql("lake", "ALTER TABLE transactions UPDATE fee_charged = 1 WHERE ledger = 1026");
    writer.run(&["verify", &chain]).exits(1);
    writer.ok(&["repair", &chain, "--write"]);
    writer.ok(&["rebuild", "--source", "sdex", "--write"]);
    writer.ok(&["verify", &chain]);
    // A mutation that failed would block the next one, unless the writer may cancel it.
    let failing = "ALTER TABLE facts DELETE WHERE throwIf(name != '')";
    writer.run(&["sql", "lake", failing]).logs(&["throwIf"]);
    writer.sql("lake", "ALTER TABLE facts DELETE WHERE name = ''");

    let heads = "SELECT ledger, hash, closed_at FROM ledgers ORDER BY ledger";
    for lake_user in ["reader", "fixed"] {
        let reader = connected(lake_user, "reader");
        for store in ["lake", "served"] {
            assert_eq!(reader.sql(store, heads), writer.sql(store, heads));
        }
        let status = reader.run(&["status"]).exits(0);
        assert_eq!(status.stderr.contains("system.detached_parts"), lake_user == "fixed");
        let select = reader.run(&["sql", "lake", "SELECT 1"]).exits(0);
        assert_eq!(select.stderr.contains("final = 1"), lake_user == "fixed");
        let api = Server::start(&reader, &["--request-timeout", "120"]);
        assert_eq!(api.get("/v1/ledgers/1026")["lake"], "found");
        assert_eq!(api.get("/v1/trades?limit=1")["data"].as_array().unwrap().len(), 1);
        reader.ok(&["backup", &text(&reader.dir().join("copy"))]);
        reader.run(&["sql", "lake", "TRUNCATE TABLE ledgers"]).exits(2);
        reader.run(&["sql", "served", "DELETE FROM ledgers"]).exits(2).logs(&["permission denied"]);
    }
}
