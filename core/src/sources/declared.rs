//! The decoder of every source that a user declares.

use crate::decoder::{
    Admission, DecodeError, Decoder, Event, Needs, Operation, Output, Scope, Source,
    shape::{Handling, MAX_SQL_NAME, Shapes, UNNAMED},
    value,
};

pub(super) fn source(shapes: &Shapes, reads_classic_events: bool) -> Source {
    let has_factories = !shapes.announcing_roles().is_empty();
    let admission = if has_factories { Admission::Factory } else { Admission::AllowList };
    let events = if reads_classic_events { Scope::All } else { Scope::Calls };
    Source {
        needs: Needs { events, ..Needs::NOTHING },
        decoder: || Box::new(Declared),
        ..Source::new("", 1, admission, "Declared in the settings.")
    }
}

struct Declared;

impl Decoder for Declared {
    /// An event with no name is known by its first topic, unless a view has that kind.
    fn event(&self, event: &Event, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        if event.shape.handling != Handling::Unnamed {
            out.record(event);
            return Ok(());
        }
        let fields = event.fields()?;
        let first = value::items(fields.get("topics")).first().and_then(value::text_bytes);
        let is_free = |kind: &String| !op.shapes().0.iter().any(|shape| *shape.kind == **kind);
        let kind = first.map(value::escape).filter(|kind| (1..=MAX_SQL_NAME).contains(&kind.len()));
        out.record_as(
            kind.filter(is_free).map_or(UNNAMED.into(), Into::into),
            event,
            0,
            fields.json(),
        );
        Ok(())
    }
}
