//! A Map that fits its pattern, and has keys that are in no column.

use stellar_xdr::ScVal;

use super::{
    infer::{self, member},
    layout::{Layout, Origin},
    topics_and_body,
};
use crate::{
    Limits,
    decoder::shape::{Pattern, Via},
    lake::EventRow,
    project::Projector,
};

/// The change that gives those keys columns. Every event that fitted still does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WiderBody {
    pub from: String,
    pub to: String,
}

impl WiderBody {
    /// `None` unless the event's body is such a Map. Needs [`Limits::stack_bytes`] of stack.
    pub fn of(source: &Projector, role: &str, event: &EventRow, limits: &Limits) -> Option<Self> {
        let (topics, body) = topics_and_body(event, limits)?;
        let shape = source.shapes().of(role, Via::Event).find(|it| it.fits(&topics, &body))?;
        let (Pattern::Struct(known), ScVal::Map(Some(entries))) = (&shape.body, &body) else {
            return None;
        };
        let mut extra = infer::members(entries)?;
        extra.retain(|key, _| member(known, key).is_none());
        let added =
            extra.iter().map(|(key, it)| ((*key).into(), infer::optional(infer::of_one(it))));
        let wider = Pattern::Struct(known.iter().cloned().chain(added).collect());
        let wider = Layout::new(b"", shape.topics.items().to_vec(), wider, Origin::Seen).body;
        (!extra.is_empty()).then(|| Self { from: shape.text.1.clone(), to: wider.to_string() })
    }
}
