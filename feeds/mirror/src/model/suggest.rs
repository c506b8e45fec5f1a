//! Writes a mirror file for what a source serves.
//!
//! Introspection cannot show that rows never change or vanish. So every suggestion rescans and is
//! deletable, and a cursor only makes it quicker: a wrong guess costs requests, never rows.

use std::fmt;

use url::Url;

use super::{
    catalogue::{Catalogue, EntityListing, Fields},
    config::{BACKSTOP_SECONDS, MirrorSettings},
    field::{Field, ID},
    names::{self, RAW_TABLE},
};

const BLOCK_COLUMNS: &[&str] = &["block_number", "block_height", "block"];
const UPDATE_WORDS: &[&str] = &["update", "modified", "db_write_timestamp"];

const PREAMBLE: &str = "\
# Each tier below is a safe guess: every entity is rescanned, and reconciled for deletions.
# For a large entity whose rows never change, set tier = \"block_cursor\" and deletable = false,
# and remove rescan_seconds.
";

pub(crate) struct Suggestion<'a> {
    pub(crate) url: &'a Url,
    pub(crate) catalogue: &'a Catalogue,
    pub(crate) chain_id: Option<u64>,
    /// With several chains in a table, a block number says nothing about when a row was written.
    pub(crate) has_one_chain: bool,
}

impl fmt::Display for Suggestion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let MirrorSettings { database, requests_per_second, workers, .. } =
            MirrorSettings::default();
        writeln!(f, "{PREAMBLE}\nurl = {}", toml::Value::from(self.url.as_str()))?;
        if let Some(chain_id) = self.chain_id {
            writeln!(f, "chain_id = {chain_id}")?;
        }
        writeln!(f, "database = \"{database}\"\nworkers = {workers}")?;
        writeln!(f, "requests_per_second = {requests_per_second}")?;

        for (name, why) in &self.catalogue.unusable {
            writeln!(f, "# {name} is not mirrored: {why}")?;
        }

        let mut tables = vec![RAW_TABLE.to_owned()];
        for (name, EntityListing { fields, key_field, .. }) in &self.catalogue.entities {
            writeln!(f, "\n[entities.{name}]")?;
            let table = names::unused(name, |table| tables.iter().any(|taken| taken == table));
            if table != names::snake_case(name) {
                writeln!(f, "table = \"{table}\"")?;
            }
            tables.push(table);
            if let Some(field) = key_field {
                writeln!(f, "key = [\"{ID}\", \"{field}\"]")?;
            }
            match self.cursor(fields) {
                Some((tier, cursor)) => writeln!(
                    f,
                    "tier = \"{tier}\"\ncursor = \"{cursor}\"\nrescan_seconds = {BACKSTOP_SECONDS}"
                )?,
                None => writeln!(f, "tier = \"full_rescan\"")?,
            }
            writeln!(f, "deletable = true\n\n[entities.{name}.fields]")?;
            write_fields(f, fields)?;
        }
        Ok(())
    }
}

impl Suggestion<'_> {
    fn cursor<'a>(&self, fields: &'a Fields) -> Option<(&'static str, &'a str)> {
        let mut columns =
            fields.iter().map(|(name, served)| (name, names::snake_case(name), served));
        let updated = columns.clone().find(|(_, column, served)| {
            served.can_be_cursor() && UPDATE_WORDS.iter().any(|word| column.contains(word))
        });
        let block = columns.find(|(_, column, served)| {
            self.has_one_chain && served.can_be_block() && BLOCK_COLUMNS.contains(&&**column)
        });
        let dual = block.map(|(name, ..)| ("dual", &**name));
        dual.or(updated.map(|(name, ..)| ("field_cursor", &**name)))
    }
}

fn write_fields(f: &mut fmt::Formatter<'_>, fields: &Fields) -> fmt::Result {
    let mut written = Vec::new();
    for (name, served) in fields {
        let field = Field::with_unused_column(&written, name, served);
        if name == ID || field.column == names::snake_case(name) {
            writeln!(f, "{name} = \"{}\"", served.0)?;
        } else {
            writeln!(f, "{name} = {{ type = \"{}\", column = \"{}\" }}", served.0, field.column)?;
        }
        if name != ID {
            written.push(field);
        }
    }
    Ok(())
}
