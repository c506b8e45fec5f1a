//! The contract as Iceberg metadata: new tables, and older ones brought up to date.

use std::{collections::HashMap, sync::Arc};

use iceberg::spec::{
    FormatVersion, ListType, NestedField, NestedFieldRef, PartitionSpec, PrimitiveType, Schema,
    SortOrder, StructType, TableMetadata, TableMetadataBuilder, Transform, Type,
};

use super::expiry::SnapshotRetention;
use crate::{
    Table,
    contract::{self, ColumnSpec, Form, Period},
    error::{Error, Result},
};

const VERSION_PROPERTY: &str = "ledgerproof.contract.version";
/// The earlier metadata files that the current one lists.
const LOGGED_METADATA_FILES: usize = 20;

pub(super) fn new_table(table: Table, location: String) -> Result<TableMetadataBuilder> {
    let schema = schema(table, &[], 0)?;
    let partitions = PartitionSpec::builder(schema.clone());
    let partitions = match table.spec().partition {
        Some(Period::Hour) => {
            partitions.add_partition_field("block_time", "block_time_hour", Transform::Hour)?
        }
        Some(Period::Day) => {
            partitions.add_partition_field("block_time", "block_time_day", Transform::Day)?
        }
        None => partitions,
    };
    let mut properties = version_property();
    properties
        .insert("write.metadata.previous-versions-max".into(), LOGGED_METADATA_FILES.to_string());
    properties.extend(SnapshotRetention::default_properties());
    let partitions = partitions.build()?;
    let order = SortOrder::unsorted_order();
    Ok(TableMetadataBuilder::new(
        schema,
        partitions,
        order,
        location,
        FormatVersion::V2,
        properties,
    )?)
}

/// The change that brings a table up to this contract and gives it a retention, if it needs any.
pub(super) fn upgrade(
    table: Table,
    metadata: &TableMetadata,
    pointer: &str,
) -> Result<Option<TableMetadataBuilder>> {
    let current = metadata.current_schema().as_struct();
    let schema = schema(table, current.fields(), metadata.last_column_id())?;
    let is_older = version(table, metadata)? < contract::version();
    if (!is_older && schema.as_struct() != current) || !is_partitioned_as_new(table, metadata)? {
        return Err(Error::Usage(format!(
            "the columns, partitions or format of hypercore.{table} are no longer the contract's"
        )));
    }
    let mut unset = SnapshotRetention::default_properties();
    unset.retain(|key, _| !metadata.properties().contains_key(key));
    if !is_older && unset.is_empty() {
        return Ok(None);
    }
    let builder = metadata.clone().into_builder(Some(pointer.to_owned())).set_properties(unset)?;
    if !is_older {
        return Ok(Some(builder));
    }
    Ok(Some(builder.add_current_schema(schema)?.set_properties(version_property())?))
}

/// Refuses a table that a later contract, or another program, has written.
pub(super) fn version(table: Table, metadata: &TableMetadata) -> Result<u32> {
    let own = contract::version();
    match metadata.properties().get(VERSION_PROPERTY).and_then(|text| text.parse().ok()) {
        Some(version) if version <= own => Ok(version),
        Some(version) => Err(Error::Usage(format!(
            "hypercore.{table} has contract {version}, and this program has {own}: upgrade it"
        ))),
        None => Err(Error::Usage(format!("hypercore.{table} was not made by ledgerproof"))),
    }
}

fn is_partitioned_as_new(table: Table, metadata: &TableMetadata) -> Result<bool> {
    let new = new_table(table, metadata.location().to_owned())?.build()?.metadata;
    let layout = |of: &TableMetadata| {
        let fields = of.default_partition_spec().fields().iter();
        (of.format_version(), fields.map(|it| (it.name.clone(), it.transform)).collect::<Vec<_>>())
    };
    Ok(layout(&new) == layout(metadata))
}

fn version_property() -> HashMap<String, String> {
    [(VERSION_PROPERTY.to_owned(), contract::version().to_string())].into()
}

fn schema(table: Table, existing: &[NestedFieldRef], mut last_id: i32) -> Result<Schema> {
    let fields = fields(&table.spec().columns, existing, &mut last_id);
    Ok(Schema::builder().with_fields(fields).build()?)
}

/// The contract's columns. One that a table already has keeps its id, and so its data.
fn fields(
    columns: &[ColumnSpec],
    existing: &[NestedFieldRef],
    last_id: &mut i32,
) -> Vec<NestedFieldRef> {
    let field = |column: &ColumnSpec| {
        let old = existing.iter().find(|field| field.name == column.name());
        *last_id += i32::from(old.is_none());
        let id = old.map_or(*last_id, |field| field.id);
        let old_children = match old.map(|field| &*field.field_type) {
            Some(Type::Struct(inner)) => inner.fields(),
            Some(Type::List(list)) => std::slice::from_ref(&list.element_field),
            _ => &[],
        };
        let mut children = fields(&column.children, old_children, last_id);
        let kind = match column.form {
            Form::Text | Form::Decimal | Form::Overflow => PrimitiveType::String.into(),
            Form::Integer => PrimitiveType::Long.into(),
            Form::Time | Form::Millis => PrimitiveType::Timestamptz.into(),
            Form::Bool => PrimitiveType::Boolean.into(),
            Form::Object => Type::Struct(StructType::new(children)),
            Form::List => Type::List(ListType::new(children.remove(0))),
        };
        Arc::new(NestedField::optional(id, column.name(), kind))
    };
    columns.iter().map(field).collect()
}
