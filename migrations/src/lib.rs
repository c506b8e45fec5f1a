//! The SQL of both stores. The lists only grow: a released migration is never edited.

/// One step of a schema.
#[derive(Clone, Copy, Debug)]
pub struct Migration {
    /// Counts from 1.
    pub version: u32,
    pub name: &'static str,
    /// The oldest release that can safely use a store once this step is applied. A step that only
    /// adds repeats the value of the step before, so that rolling back across it works.
    pub oldest_binary: &'static str,
    pub sql: &'static str,
}

/// ClickHouse has no transactional DDL, so every statement here must be safe to run twice.
pub const LAKE: &[Migration] = &[
    Migration {
        version: 1,
        name: "lake",
        oldest_binary: "0.1.0",
        sql: include_str!("../lake/0001_lake.sql"),
    },
    Migration {
        version: 2,
        name: "upgrade_events",
        oldest_binary: "0.1.0",
        sql: include_str!("../lake/0002_upgrade_events.sql"),
    },
    Migration {
        version: 3,
        name: "index",
        oldest_binary: "0.2.0",
        sql: include_str!("../lake/0003_index.sql"),
    },
    Migration {
        version: 4,
        name: "wider_merges",
        oldest_binary: "0.2.0",
        sql: include_str!("../lake/0004_wider_merges.sql"),
    },
];

/// Each step is applied in one transaction.
pub const SERVED: &[Migration] = &[
    Migration {
        version: 1,
        name: "served",
        oldest_binary: "0.1.0",
        sql: include_str!("../served/0001_served.sql"),
    },
    Migration {
        version: 2,
        name: "exchanges",
        oldest_binary: "0.1.0",
        sql: include_str!("../served/0002_exchanges.sql"),
    },
    Migration {
        version: 3,
        name: "unknown_balances",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0003_unknown_balances.sql"),
    },
    Migration {
        version: 4,
        name: "annotations",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0004_annotations.sql"),
    },
    Migration {
        version: 5,
        name: "exchange_conflicts",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0005_exchange_conflicts.sql"),
    },
    Migration {
        version: 6,
        name: "trusted_hashes",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0006_trusted_hashes.sql"),
    },
    Migration {
        version: 7,
        name: "net_changes",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0007_net_changes.sql"),
    },
    Migration {
        version: 8,
        name: "changes_summary",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0008_changes_summary.sql"),
    },
    Migration {
        version: 9,
        name: "movements",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0009_movements.sql"),
    },
    Migration {
        version: 10,
        name: "starting_state",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0010_starting_state.sql"),
    },
    Migration {
        version: 11,
        name: "tokens_and_pools",
        oldest_binary: "0.2.0",
        sql: include_str!("../served/0011_tokens_and_pools.sql"),
    },
];

impl Migration {
    /// The statements one by one, without comments. Each ends with `;` at the end of a line.
    pub fn statements(&self) -> Vec<String> {
        let code = self.sql.lines().filter(|line| !line.trim_start().starts_with("--"));
        let code: String = code.flat_map(|line| [line, "\n"]).collect();
        let statements = code.split(";\n").map(str::trim).filter(|sql| !sql.is_empty());
        statements.map(str::to_owned).collect()
    }
}
