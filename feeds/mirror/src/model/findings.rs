//! Everything that the mirror can find, and what mends it.

use ledgerproof_report::{Fault, Finding, Storage};

use super::{
    catalogue::LeftOut,
    cell,
    entity::Entity,
    field::{Field, GraphqlType},
    observation::Observation,
    query::Blocks,
};

fn finding(entity: &Entity, fault: Fault, message: impl Into<String>) -> Finding {
    Finding::new(Storage::Mirror, &entity.table, fault, message)
}

fn command(name: &str, entity: &Entity, rest: &str) -> String {
    format!("ledgerproof mirror {name} --entity {}{rest}", entity.name)
}

fn edit(entity: &Entity, change: &str) -> String {
    format!("in the mirror file, {change}; then {}", command("sync", entity, ""))
}

/// `why` is given if the source still has it, in a form that cannot be mirrored.
pub(crate) fn entity_gone(entity: &Entity, why: Option<&String>) -> Finding {
    let name = &entity.name;
    let message = match why {
        Some(why) => format!("{name} cannot be mirrored: {why}"),
        None => format!("the source does not serve {name}"),
    };
    finding(entity, Fault::Missing, message)
        .mended_by(format!("remove {name} from the mirror file; its tables are kept"))
}

pub(crate) fn left_out(LeftOut { entity, why }: &LeftOut) -> Finding {
    Finding::new(Storage::Mirror, entity, Fault::Missing, format!("it is not mirrored: {why}"))
        .mended_by(
            "in the mirror file, list it under `ignore`, or add its section if `mirror init` prints one",
        )
}

pub(crate) fn other_source(database: &str, why: &str) -> Finding {
    let message = format!("the database belongs to another source: {why}");
    Finding::new(Storage::Mirror, database, Fault::Different, message).mended_by(
        "set another `database` in the mirror file, or if this is that source, ledgerproof mirror adopt",
    )
}

pub(crate) fn key_repeats(entity: &Entity, key: &str) -> Finding {
    finding(entity, Fault::Missing, "the source serves several rows under one key")
        .in_row(format!("id={key}"))
        .mended_by(edit(entity, "set key = [\"id\", FIELD], with the field that tells them apart"))
}

pub(crate) fn field_gone(entity: &Entity, field: &str) -> Finding {
    finding(entity, Fault::Missing, format!("the source does not serve the field {field}"))
        .mended_by(edit(entity, &format!("list {field} under `ignore`, not `fields`")))
}

pub(crate) fn field_new(entity: &Entity, field: &str) -> Finding {
    finding(entity, Fault::Missing, format!("the field {field} is not mirrored yet"))
        .mended_by(command("sync", entity, ""))
}

pub(crate) fn type_changed(
    entity: &Entity,
    field: &str,
    known: &GraphqlType,
    now: &GraphqlType,
) -> Finding {
    finding(entity, Fault::Different, format!("the source changed the type of {field}"))
        .column(field, &*known.0, &*now.0)
        .mended_by(edit(entity, &format!("set {field} = \"{}\"", now.0)))
}

pub(crate) fn value_does_not_fit(entity: &Entity, field: &Field, id: &str, value: &str) -> Finding {
    let Field { name, served, .. } = field;
    finding(entity, Fault::Unreadable, format!("a value of {name} does not fit its column"))
        .in_row(format!("id={id}"))
        .column(&field.column, field.storage.sql_type(), value)
        .mended_by(edit(
            entity,
            &format!("set {name} = {{ type = \"{}\", store = \"text\" }}", served.0),
        ))
}

pub(crate) fn not_backfilled(entity: &Entity) -> Finding {
    finding(entity, Fault::Missing, "it has no finished backfill for its fields and cursor")
        .mended_by(command("sync", entity, ""))
}

pub(crate) fn chunk_unfinished(entity: &Entity, blocks: Blocks) -> Finding {
    finding(entity, Fault::Missing, "a chunk of the backfill is not finished")
        .in_row(format!("blocks={blocks}"))
        .mended_by(command("sync", entity, ""))
}

pub(crate) fn tables_differ(entity: &Entity) -> Finding {
    finding(entity, Fault::Different, "its table or view is missing, or laid out otherwise")
        .mended_by(command("reprocess", entity, " --write"))
}

pub(crate) fn mass_deletion(entity: &Entity, gone: u64, held: u64, blocks: Blocks) -> Finding {
    let message = format!("refused a mass deletion: the source lacks {gone} of {held} rows");
    let mend = mend(entity, blocks) + " --allow-mass-deletion";
    finding(entity, Fault::Phantom, message).mended_by(format!("if they are truly gone, {mend}"))
}

pub(crate) fn range_emptied(entity: &Entity, held: u64, blocks: Blocks) -> Finding {
    let message = format!("refused to empty a range: the source has none of its {held} rows");
    finding(entity, Fault::Phantom, message)
        .in_row(format!("blocks={blocks}"))
        .mended_by("if they are truly gone, repair a range that also holds rows of the source")
}

/// A row of the source that the view lacks, or holds as `found`.
pub(crate) fn row_differs(entity: &Entity, row: &Observation, found: Option<&[u8]>) -> Finding {
    let mut finding = match found {
        None => finding(entity, Fault::Missing, "the source has this row, and the view does not"),
        Some(_) => finding(entity, Fault::Different, "the view's row is not the source's"),
    };
    if let Some(mut found) = found {
        let mut expected = row.cells.as_slice();
        for Field { storage, column, .. } in &entity.fields {
            let cells =
                cell::decode(*storage, &mut expected).zip(cell::decode(*storage, &mut found));
            if let Some((expected, found)) = cells.filter(|(expected, found)| expected != found) {
                finding = finding.column(column, expected, found);
            }
        }
    }
    let block = entity.block_field().and_then(|field| row.value(&field.name));
    let block = block.and_then(|json| json.trim_matches('"').parse().ok());
    let blocks = Blocks { first: block, last: block };
    finding.in_row(format!("id={}", row.id)).mended_by(mend(entity, blocks))
}

pub(crate) fn row_phantom(entity: &Entity, id: &str, blocks: Blocks) -> Finding {
    finding(entity, Fault::Phantom, "the view has this row, and the source does not")
        .in_row(format!("id={id}"))
        .mended_by(mend(entity, blocks))
}

fn mend(entity: &Entity, blocks: Blocks) -> String {
    match blocks.first.and(blocks.last) {
        Some(_) => command("repair", entity, &format!(" --blocks {blocks} --write")),
        None => command("reconcile", entity, " --write"),
    }
}
