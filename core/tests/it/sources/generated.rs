//! Every source on a generated chain.

use ledgerproof_core::{Network, project::SourceSettings, served::ServedTable, sources};

use super::harness::{generated, project, projector, table};

#[test]
fn each_source_finds_what_was_planted() {
    let (ledgers, planted) = generated();
    for source in sources::names() {
        let found = project(
            &projector(&source, &SourceSettings::default(), &Network::generated()),
            ledgers,
        );
        let count = |of| table(&found, of).len() as u64;
        let expected = planted.sources[source.as_str()];
        assert_eq!(found.unrecognised, [], "{source}");
        assert_eq!(count(ServedTable::Trades), expected.trades, "{source}");
        assert_eq!(count(ServedTable::OracleUpdates), expected.oracle_updates, "{source}");
    }
}
