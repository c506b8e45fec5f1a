//! Which view each event goes into.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    layout::{self, Layout},
    names::{mend, numbered},
};
use crate::{
    ContractId,
    decoder::shape::{MAX_SQL_NAME, Pattern, Shapes},
    project::{Declaration, DeclarationError, DeclaredEvent, SqlType, View},
    sources,
};

/// A source's name must leave its events this much of a view's.
const MIN_KIND_CHARS: usize = 12;
/// Goes before a name that would begin like a built-in table's or view's.
const PREFIX: &str = "on";

pub(super) struct Kinds {
    source: String,
    /// Other sources' views.
    foreign: BTreeSet<String>,
    taken: BTreeMap<String, Kind>,
}

struct Kind {
    /// The name and the literal topics of its event.
    event: (Vec<u8>, Vec<Vec<u8>>),
    columns: BTreeMap<String, SqlType>,
}

impl Kinds {
    pub(super) fn new(source: &str, others: &BTreeMap<String, Declaration>) -> Self {
        let others = others.iter().filter(|(name, _)| *name != source);
        let views = others.filter_map(|(name, it)| Some(View::all(name, &it.shapes(name).ok()?)));
        let foreign = views.flatten().map(|view| view.name).collect();
        Self { source: source.to_owned(), foreign, taken: BTreeMap::new() }
    }

    /// With the views that the source has already.
    pub(super) fn beside(mut self, shapes: &Shapes) -> Self {
        for shape in &shapes.0 {
            self.add(&shape.kind, identity(shape.kind.as_bytes(), &shape.topics), shape.fields());
        }
        self
    }

    pub(super) fn check_source(source: &str) -> Result<(), DeclarationError> {
        let longest = MAX_SQL_NAME - MIN_KIND_CHARS - 1;
        if source.len() > longest {
            let why = format!("a name of over {longest} characters leaves its views no room");
            return Err(DeclarationError::new(source, why));
        }
        check(source, &format!("{PREFIX}_event"))
    }

    /// Layouts of one event share a view, unless a column would then lose its type.
    pub(super) fn assign(&mut self, layout: &Layout) -> String {
        let event = identity(&layout.name, &layout.topics);
        let room = MAX_SQL_NAME.saturating_sub(self.source.len() + 1);
        let mut wanted = mend(&layout.name, "event");
        wanted.truncate(room);
        if check(&self.source, &wanted).is_err() {
            wanted = format!("{PREFIX}_{wanted}");
        }
        let is_free = |kind: &String| match self.taken.get(kind) {
            Some(known) => known.event == event && layout.fields().all(|it| known.takes(it)),
            None => !self.foreign.contains(&format!("{}_{kind}", self.source)),
        };
        let kind = numbered(&wanted, room).find(is_free).unwrap_or_default();
        self.add(&kind, event, layout.fields());
        kind
    }

    fn add<'a>(
        &mut self,
        kind: &str,
        event: (Vec<u8>, Vec<Vec<u8>>),
        fields: impl IntoIterator<Item = (&'a str, &'a Pattern)>,
    ) {
        let known = self.taken.entry(kind.to_owned());
        let known = known.or_insert(Kind { event, columns: BTreeMap::new() });
        // A field that was only ever Void has shown no type to keep.
        for (name, pattern) in fields.into_iter().filter(|(_, it)| **it != Pattern::VOID) {
            known.columns.entry(name.to_owned()).or_insert(SqlType::of(pattern));
        }
    }
}

impl Kind {
    fn takes(&self, (name, pattern): (&str, &Pattern)) -> bool {
        let new = SqlType::of(pattern);
        let known = self.columns.get(name);
        known.is_none_or(|known| *known == new || known.widened_to(new) != SqlType::Jsonb)
    }
}

fn identity(name: &[u8], topics: &Pattern) -> (Vec<u8>, Vec<Vec<u8>>) {
    (name.to_vec(), layout::prefix(topics).into_iter().map(<[u8]>::to_vec).collect())
}

/// Whether a source can have an event of this name.
fn check(source: &str, kind: &str) -> Result<(), DeclarationError> {
    let event = DeclaredEvent {
        name: kind.to_owned(),
        topics: String::new(),
        body: "()".to_owned(),
        announces: None,
        recursive: false,
    };
    let contracts = [ContractId([0; 32])].into();
    let declaration = Declaration { contracts, events: vec![event], ..Declaration::default() };
    sources::check_declared(&[(source.to_owned(), declaration)].into())
}
