//! The typed views over `protocol_events`. Each one's comment holds hashes of its source's name and of its SQL.

use ledgerproof_core::{Hash, project::View};
use sqlx::{AssertSqlSafe, Executor, PgConnection};

/// Leaves an unchanged view alone, since a user's own views may be built on it.
pub(super) async fn replace(
    connection: &mut PgConnection,
    source: &str,
    wanted: &[View],
) -> sqlx::Result<()> {
    let owner = format!("ledgerproof {} ", Hash::of([source]));
    let comment = |view: &View| format!("{owner}{}", Hash::of([view.create_sql()]));
    let existing = sqlx::query_as(
        "SELECT oid::regclass::text, description FROM pg_class \
         JOIN pg_description ON objoid = oid AND classoid = 'pg_class'::regclass \
         WHERE relkind = 'v' AND starts_with(description, $1) AND pg_table_is_visible(oid)",
    );
    let existing: Vec<(String, String)> = existing.bind(&owner).fetch_all(&mut *connection).await?;

    let comments: Vec<_> = wanted.iter().map(comment).collect();
    let outdated = existing.iter().filter(|(_, comment)| !comments.contains(comment));
    let mut statements: Vec<_> = outdated.map(|(name, _)| format!("DROP VIEW {name}")).collect();
    for (view, comment) in wanted.iter().zip(&comments) {
        if !existing.iter().any(|(_, existing)| existing == comment) {
            let name = view.name.replace('"', "\"\"");
            statements.push(view.create_sql());
            statements.push(format!("COMMENT ON VIEW \"{name}\" IS '{comment}'"));
        }
    }
    connection.execute(AssertSqlSafe(statements.join(";\n"))).await.map(drop)
}
