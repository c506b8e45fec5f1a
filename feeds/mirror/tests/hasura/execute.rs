//! Parses a query, validates it against the tables, and runs it.

use graphql_parser::query::{self as ast, Definition, OperationDefinition, Selection};
use serde_json::{Map, Value};

use super::{
    VERBATIM, World,
    schema::{self, Naming},
};

type Field<'a> = ast::Field<'a, &'a str>;
type Selections<'a> = ast::SelectionSet<'a, &'a str>;

/// Each variable's declared type and its value.
struct Variables<'a>(Vec<(&'a str, String, &'a Value)>);

pub(super) fn request(world: &mut World, request: &Value) -> Result<Vec<u8>, String> {
    let text = request["query"].as_str().ok_or("the body has no query")?;
    let document = ast::parse_query::<&str>(text).map_err(|error| error.to_string())?;
    let (declared, roots) = match document.definitions.as_slice() {
        [Definition::Operation(OperationDefinition::SelectionSet(roots))] => (&[][..], roots),
        [Definition::Operation(OperationDefinition::Query(it))] => {
            (&*it.variable_definitions, &it.selection_set)
        }
        _ => return Err("expected exactly one query".to_owned()),
    };
    let given = &request["variables"];
    if given.as_object().map_or(0, Map::len) != declared.len() {
        return Err("the variables are not those that the query declares".to_owned());
    }
    let variables = Variables(
        declared.iter().map(|it| (it.name, it.var_type.to_string(), &given[it.name])).collect(),
    );

    let mut out = br#"{"data":"#.to_vec();
    write_joined(&mut out, *b"{}", fields(roots)?, |out, root| {
        write_key(out, root);
        let mut tables = world.tables.iter();
        if let Some((name, _)) =
            tables.find(|(name, it)| it.root.as_ref().unwrap_or(name) == root.name)
        {
            world.rows_served += list(world, name, root, &variables, out)?;
            return Ok(());
        }
        let value = match root.name {
            "__schema" => schema::introspection(world),
            name => schema::heads(world, name)
                .ok_or(format!("field '{name}' not found in type: 'query_root'"))?,
        };
        serde_json::to_writer(out, &project(&value, &root.selection_set)?)
            .map_err(|it| it.to_string())
    })?;
    out.push(b'}');
    Ok(out)
}

fn list(
    world: &World,
    type_name: &str,
    root: &Field<'_>,
    variables: &Variables<'_>,
    out: &mut Vec<u8>,
) -> Result<usize, String> {
    let table = &world.tables[type_name];
    let cap = world.row_cap;
    let naming = Naming::of(world);
    let mut filter = Value::Null;
    let mut order = Value::Null;
    let mut limit = cap;
    for (name, argument) in &root.arguments {
        let value = |of: &str| variables.resolve(argument, of);
        match *name {
            "where" => filter = value(&format!("{type_name}{}", naming.filter_suffix))?,
            name if name == naming.order_by => order = value("")?,
            "limit" => {
                limit =
                    cap.min(serde_json::from_value(value("Int")?).map_err(|it| it.to_string())?);
            }
            other => return Err(format!("'{}' has no argument named '{other}'", root.name)),
        }
    }
    let arguments = format!("{filter}{order}");
    if let Some(word) =
        naming.foreign.iter().find(|word| arguments.contains(&format!("\"{word}\"")))
    {
        return Err(format!("'{word}' is not of this naming convention"));
    }
    let selected =
        fields(&root.selection_set)?.into_iter().map(|it| Ok((it, table.column(it.name)?)));
    let selected = selected.collect::<Result<Vec<_>, String>>()?;
    let rows = table.select(&filter, &order, limit)?;
    write_joined(out, *b"[]", &rows, |out, row| {
        write_joined(out, *b"{}", &selected, |out, (field, column)| {
            write_key(out, field);
            if row[*column] == VERBATIM
                && let Some(json) = world.verbatim
            {
                out.extend_from_slice(json.as_bytes());
                return Ok(());
            }
            serde_json::to_writer(out, &row[*column]).map_err(|error| error.to_string())
        })
    })?;
    Ok(rows.len())
}

impl Variables<'_> {
    fn resolve<'a>(&self, value: &ast::Value<'a, &'a str>, of: &str) -> Result<Value, String> {
        Ok(match value {
            ast::Value::Variable(name) => match self.0.iter().find(|(known, ..)| known == name) {
                Some((_, declared, value)) if declared.trim_end_matches('!') == of => {
                    (*value).clone()
                }
                _ => return Err(format!("variable '{name}' is not declared as '{of}'")),
            },
            ast::Value::Int(number) => number.as_i64().into(),
            ast::Value::Float(number) => (*number).into(),
            ast::Value::String(text) => text.as_str().into(),
            ast::Value::Enum(name) => (*name).into(),
            ast::Value::Boolean(flag) => (*flag).into(),
            ast::Value::Null => Value::Null,
            ast::Value::List(items) => {
                items.iter().map(|item| self.resolve(item, "")).collect::<Result<_, _>>()?
            }
            ast::Value::Object(members) => {
                let member =
                    |(name, value): (&&str, _)| Ok(((*name).to_owned(), self.resolve(value, "")?));
                Value::Object(members.iter().map(member).collect::<Result<_, String>>()?)
            }
        })
    }
}

fn project(value: &Value, selections: &Selections<'_>) -> Result<Value, String> {
    match value {
        Value::Array(items) => items.iter().map(|item| project(item, selections)).collect(),
        Value::Object(members) => {
            let member = |field: &Field<'_>| {
                let value =
                    members.get(field.name).ok_or(format!("field '{}' not found", field.name))?;
                Ok((
                    field.alias.unwrap_or(field.name).to_owned(),
                    project(value, &field.selection_set)?,
                ))
            };
            fields(selections)?.into_iter().map(member).collect::<Result<_, _>>().map(Value::Object)
        }
        scalar => Ok(scalar.clone()),
    }
}

fn fields<'a, 'b>(selections: &'b Selections<'a>) -> Result<Vec<&'b Field<'a>>, String> {
    let field = |selection: &'b Selection<'a, &'a str>| match selection {
        Selection::Field(field) => Ok(field),
        _ => Err("fragments are not served".to_owned()),
    };
    if selections.items.is_empty() {
        return Err("missing selection set".to_owned());
    }
    selections.items.iter().map(field).collect()
}

fn write_key(out: &mut Vec<u8>, field: &Field<'_>) {
    for part in ["\"", field.alias.unwrap_or(field.name), "\":"] {
        out.extend_from_slice(part.as_bytes());
    }
}

fn write_joined<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T) -> Result<(), String>,
) -> Result<(), String> {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(out, item)?;
    }
    out.push(close);
    Ok(())
}
