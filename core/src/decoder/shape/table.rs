//! The `events.txt` of a built-in source.
//!
//! ```text
//! # A comment. An indented line continues the one above.
//! Amounts = (tokens: i128, shares: i128)
//!
//! [role, other_role]
//! mainnet  'supply|borrow', user: address  ->  Amounts
//! spec     call 'relay'                    ->  (rate: u64)  ; fills oracle_updates
//! ```
//!
//! A shape starts with what it was checked against. `a|b` in a literal stands for one shape each.
//! The kind is the last literal topic, unless a clause after the body says otherwise:
//!
//! | Clause | Meaning |
//! |---|---|
//! | `as KIND` | its kind, where `*` stands for the usual one |
//! | `joins KIND` | it holds some fields of a row that several events make |
//! | `fills TABLE` | it gives rows of that table, and none of `protocol_events` |
//! | `ignored` | it needs no row |
//! | `admits ROLE FIELD TOKEN…` | it announces the contract in `FIELD`, with those fields' tokens |
//! | `adds NAME: TYPE, …` | the decoder works out these further fields |

use std::collections::BTreeMap;

use super::{Admits, CheckedAgainst, Handling, Pattern, Shape, ShapeError, Shapes, Via, parse};
use crate::served::ServedTable;

impl Shapes {
    pub(crate) fn from_table(text: &str) -> Result<Self, ShapeError> {
        let mut shapes = Vec::new();
        let mut roles = Vec::new();
        let mut definitions = BTreeMap::new();
        for line in whole_lines(text) {
            let line = expand(&line, &definitions);
            if let Some(section) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
                roles = section.split(", ").map(str::to_owned).collect();
            } else if let Some((name, text)) = line.split_once(" = ") {
                definitions.insert(name.to_owned(), text.to_owned());
            } else {
                for line in alternatives(&line) {
                    let at_line = |error| ShapeError::new(format!("{error} in `{line}`"));
                    shapes.push(Shape { roles: roles.clone(), ..shape(&line).map_err(at_line)? });
                }
            }
        }
        Ok(Self(shapes))
    }
}

fn whole_lines(text: &str) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let words = line.split_whitespace().collect::<Vec<_>>().join(" ");
        match lines.last_mut() {
            Some(above) if line.starts_with(' ') => above.extend([" ", &words]),
            _ => lines.push(words),
        }
    }
    lines
}

/// Replaces each whole word that has a definition.
fn expand(line: &str, definitions: &BTreeMap<String, String>) -> String {
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let pieces = line.split_inclusive(ends_word).flat_map(|piece| {
        let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
        [definitions.get(word).map_or(word, String::as_str), end]
    });
    pieces.collect()
}

fn alternatives(line: &str) -> Vec<String> {
    let choices = line.split(['\'', '"']).find(|piece| piece.contains('|'));
    let Some(choices) = choices else {
        return vec![line.to_owned()];
    };
    choices.split('|').map(|choice| line.replacen(choices, choice.trim_start(), 1)).collect()
}

fn shape(line: &str) -> Result<Shape, ShapeError> {
    let malformed = || ShapeError::new("expected `mainnet|spec TOPICS -> BODY`");
    let mut clauses = line.split(';').map(str::trim);
    let (checked, rest) = clauses.next().and_then(|it| it.split_once(' ')).ok_or_else(malformed)?;
    let (topics, body) = rest.split_once(" -> ").ok_or_else(malformed)?;
    let (via, topics) =
        topics.strip_prefix("call ").map_or((Via::Event, topics), |it| (Via::Call, it));
    let checked = CheckedAgainst::named(checked).ok_or_else(malformed)?;
    let mut shape = Shape { via, checked, ..Shape::new("", &[], topics, body)? };
    let last_literal = shape.topics.items().iter().rev().find_map(Pattern::literal);
    shape.kind = String::from_utf8_lossy(last_literal.unwrap_or_default()).into_owned().into();
    clauses.try_fold(shape, apply)
}

fn apply(shape: Shape, clause: &str) -> Result<Shape, ShapeError> {
    let malformed = || ShapeError::new(format!("unknown clause `{clause}`"));
    let kind = |name: &str| name.replace('*', &shape.kind).into();
    Ok(match *clause.split(' ').collect::<Vec<_>>() {
        ["as", name] => Shape { kind: kind(name), ..shape },
        ["joins", name] => Shape { kind: kind(name), handling: Handling::Piece, ..shape },
        ["fills", table] => {
            let table = ServedTable::named(table).ok_or_else(malformed)?;
            Shape { handling: Handling::Fills(table), ..shape }
        }
        ["ignored"] => Shape { handling: Handling::Ignored, ..shape },
        ["admits", role, contract, ref tokens @ ..] => shape.admitting(Admits {
            role: role.to_owned(),
            contract: contract.to_owned(),
            tokens: tokens.iter().map(ToString::to_string).collect(),
        })?,
        ["adds", ref fields @ ..] => Shape { adds: parse::items(&fields.join(" "))?, ..shape },
        _ => return Err(malformed()),
    })
}
