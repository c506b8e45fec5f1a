//! Finds a source by its name and hands it to the projector. No source itself knows the projector.

use std::collections::{BTreeMap, BTreeSet};

use super::{BUILT_IN, declared, named, names};
use crate::{
    Limits, Network,
    decoder::shape::{ShapeError, Shapes},
    project::{Declaration, DeclarationError, Projector, SourceError, SourceSettings, View},
};

/// Built-in sources that an earlier release lacked, so that a deployment may have declared one of
/// that name. Its declaration then takes the built-in one's place.
const REPLACEABLE: &[&str] = &["chainlink"];

/// Each is run on every new ledger.
const MAX_SOURCES: usize = 256;

/// Sets up a source, built in or declared, for a network and its settings.
pub fn projector(
    name: &str,
    settings: &SourceSettings,
    network: &Network,
    limits: &Limits,
) -> Result<Projector, SourceError> {
    let (source, shapes) = if let Some(declaration) = &settings.declaration {
        let shapes = declared_shapes(name, declaration)?;
        (declared::source(&shapes, declaration.classic_events), shapes)
    } else {
        let source = named(name).ok_or_else(|| unknown_source(name))?;
        (source, Shapes::from_table(source.events)?)
    };
    Projector::new(name, source, shapes, settings, network, limits)
}

/// The error for a name that no source has.
pub fn unknown_source(name: &str) -> SourceError {
    SourceError::Unknown { name: name.into(), built_in: names() }
}

/// Checks each declaration, and that no two have a view of the same name.
pub fn check_declared(all: &BTreeMap<String, Declaration>) -> Result<(), DeclarationError> {
    if let Some(name) = all.keys().nth(MAX_SOURCES) {
        let why = format!("at most {MAX_SOURCES} sources can be declared");
        return Err(DeclarationError::new(name, why));
    }
    let mut owners = BTreeMap::new();
    for (name, declaration) in all {
        for View { name: view, .. } in View::all(name, &declared_shapes(name, declaration)?) {
            if let Some(other) = owners.insert(view.clone(), name) {
                let why = format!("[sources.{other}] also has a view named {view}");
                return Err(DeclarationError::new(name, why));
            }
        }
    }
    Ok(())
}

fn declared_shapes(name: &str, declaration: &Declaration) -> Result<Shapes, DeclarationError> {
    if named(name).is_some() && !REPLACEABLE.contains(&name) {
        return Err(DeclarationError::new(name, "a built-in source has this name"));
    }
    let shapes = declaration.shapes(name)?;
    check_against_built_in(name, &View::all(name, &shapes))
        .map_err(|why| DeclarationError::new(name, why))?;
    Ok(shapes)
}

fn check_against_built_in(declared: &str, views: &[View]) -> Result<(), ShapeError> {
    let names: BTreeSet<_> = views.iter().map(|view| &view.name).collect();
    for source in BUILT_IN.iter().filter(|it| names.iter().any(|name| name.starts_with(it.name))) {
        let theirs = View::all(source.name, &Shapes::from_table(source.events)?);
        let mut theirs = theirs.iter().filter(|view| view.source != declared);
        if let Some(View { name, .. }) = theirs.find(|view| names.contains(&view.name)) {
            let source = source.name;
            return Err(ShapeError::new(format!("{source} already has a view named {name}")));
        }
    }
    Ok(())
}
