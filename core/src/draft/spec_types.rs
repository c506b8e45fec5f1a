//! A spec's events and types as patterns.

use std::{collections::BTreeMap, mem::take};

use stellar_xdr::{
    ScSpecEntry, ScSpecEventDataFormat, ScSpecEventParamLocationV0, ScSpecEventParamV0,
    ScSpecEventV0, ScSpecTypeDef, ScSpecUdtStructV0, ScSpecUdtUnionCaseV0, ScSpecUdtUnionV0,
};

use super::{
    SpecError, infer,
    layout::{Layout, Origin},
    names::{Names, mend, quotable, word},
};
use crate::{
    Hash,
    decoder::{
        shape::{Case, Pattern, Scalar},
        value::escape,
    },
    project::MAX_FIELDS,
};

/// Deeper types are left as `any`.
const MAX_DEPTH: usize = 12;
/// A few types that each use the next twice would expand without end. A source's patterns have
/// room for fewer parts than this.
const MAX_PARTS: usize = 20_000;
/// Each value that no event describes is tried against them all.
const MAX_TYPES: usize = 256;

type Result<T> = std::result::Result<T, SpecError>;

pub(super) struct Types<'a> {
    by_name: BTreeMap<&'a [u8], &'a ScSpecEntry>,
    /// The user types that are being expanded.
    within: Vec<&'a [u8]>,
    depth: usize,
    parts: usize,
    /// What could not be followed, in the event at hand.
    flaws: Vec<String>,
}

impl<'a> Types<'a> {
    pub(super) fn new(entries: &'a [ScSpecEntry]) -> Self {
        let named = entries.iter().rev().filter_map(|entry| {
            let name = match entry {
                ScSpecEntry::UdtStructV0(it) => &it.name,
                ScSpecEntry::UdtUnionV0(it) => &it.name,
                ScSpecEntry::UdtEnumV0(it) => &it.name,
                ScSpecEntry::UdtErrorEnumV0(it) => &it.name,
                ScSpecEntry::FunctionV0(_) | ScSpecEntry::EventV0(_) => return None,
            };
            Some((name.as_slice(), entry))
        });
        Self { by_name: named.collect(), within: Vec::new(), depth: 0, parts: 0, flaws: Vec::new() }
    }

    pub(super) fn layout(&mut self, event: &'a ScSpecEventV0, build: Hash) -> Result<Layout> {
        check_field_count(event.params.len())?;
        let mut names = Names::default();
        let mut topics = Vec::new();
        for prefix in &event.prefix_topics {
            topics.push(if quotable(prefix.as_slice(), b'\'').is_some() {
                Pattern::text(prefix.clone())
            } else {
                self.flaw(format!("the topic {} is no symbol", shown(prefix)));
                Pattern::Scalar(Scalar::Symbol)
            });
        }
        let mut data = Vec::new();
        for ScSpecEventParamV0 { name, type_, location, .. } in &event.params {
            let field = names.take(&mend(name, "field"));
            let field = Pattern::Field(field.into(), self.pattern(type_)?.into());
            match location {
                ScSpecEventParamLocationV0::TopicList => topics.push(field),
                ScSpecEventParamLocationV0::Data => data.push((name.as_slice(), field)),
            }
        }
        let body = match event.data_format {
            ScSpecEventDataFormat::Map => Pattern::Struct(self.members(data)),
            ScSpecEventDataFormat::Vec => {
                Pattern::Tuple(data.into_iter().map(|(_, field)| field).collect(), None)
            }
            ScSpecEventDataFormat::SingleValue if data.len() > 1 => {
                self.flaw("its body is one value, but has several parameters".to_owned())
            }
            ScSpecEventDataFormat::SingleValue => data.pop().map_or(Pattern::VOID, |it| it.1),
        };
        let doc = event.doc.to_utf8_string_lossy();
        let origin = Origin::Spec { builds: vec![build], doc, flaws: take(&mut self.flaws) };
        Ok(Layout::new(&event.name, topics, body, origin))
    }

    /// Those that can be followed whole, as far as the limits leave room.
    pub(super) fn structs(mut self) -> Vec<Pattern> {
        let mut found = Vec::new();
        for name in self.by_name.keys().copied().take(MAX_TYPES).collect::<Vec<_>>() {
            let Ok(pattern) = self.user_type(name) else { break };
            if take(&mut self.flaws).is_empty() && matches!(pattern, Pattern::Struct(_)) {
                found.push(pattern);
            }
        }
        found
    }

    fn pattern(&mut self, of: &'a ScSpecTypeDef) -> Result<Pattern> {
        self.spend(1)?;
        if self.depth == MAX_DEPTH {
            return Ok(self.flaw(format!("its types nest over {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let pattern = self.expand(of);
        self.depth -= 1;
        pattern
    }

    fn expand(&mut self, of: &'a ScSpecTypeDef) -> Result<Pattern> {
        use ScSpecTypeDef as Type;
        let scalar = match of {
            Type::Val => Scalar::Any,
            Type::Bool => Scalar::Bool,
            Type::U32 => Scalar::U32,
            Type::I32 => Scalar::I32,
            Type::U64 | Type::Timepoint | Type::Duration => Scalar::U64,
            Type::I64 => Scalar::I64,
            Type::U128 => Scalar::U128,
            Type::I128 => Scalar::I128,
            Type::U256 => Scalar::U256,
            Type::I256 => Scalar::I256,
            Type::BytesN(bytes) if bytes.n == 32 => Scalar::Bytes32,
            Type::Bytes | Type::BytesN(_) => Scalar::Bytes,
            Type::String => Scalar::String,
            Type::Symbol => Scalar::Symbol,
            Type::Address | Type::MuxedAddress => Scalar::Address,
            Type::Void => return Ok(Pattern::VOID),
            Type::Error => return Ok(Pattern::Error(Vec::new())),
            Type::Option(it) => return self.pattern(&it.value_type).map(infer::optional),
            Type::Result(it) => {
                let both = [self.pattern(&it.ok_type)?, self.pattern(&it.error_type)?];
                return Ok(infer::either(both.into_iter().flat_map(infer::choices).collect()));
            }
            Type::Vec(it) => return Ok(Pattern::List(self.pattern(&it.element_type)?.into())),
            Type::Map(it) => {
                let entry = (self.pattern(&it.key_type)?, self.pattern(&it.value_type)?);
                return Ok(Pattern::Dictionary(entry.into()));
            }
            Type::Tuple(it) if it.value_types.is_empty() => return Ok(Pattern::VOID),
            Type::Tuple(it) => return Ok(Pattern::Tuple(self.patterns(&it.value_types)?, None)),
            Type::Udt(it) => return self.user_type(&it.name),
        };
        Ok(Pattern::Scalar(scalar))
    }

    fn patterns(
        &mut self,
        of: impl IntoIterator<Item = &'a ScSpecTypeDef>,
    ) -> Result<Vec<Pattern>> {
        of.into_iter().map(|it| self.pattern(it)).collect()
    }

    fn user_type(&mut self, name: &'a [u8]) -> Result<Pattern> {
        if self.within.contains(&name) {
            return Ok(self.flaw(format!("the type {} refers to itself", shown(name))));
        }
        self.within.push(name);
        let pattern = match self.by_name.get(name).copied() {
            Some(ScSpecEntry::UdtStructV0(it)) => self.of_struct(it),
            Some(ScSpecEntry::UdtUnionV0(it)) => self.of_union(it),
            Some(ScSpecEntry::UdtEnumV0(it)) => {
                self.numbered(it.cases.iter().map(|it| (&it.name[..], it.value))).map(Pattern::Enum)
            }
            Some(ScSpecEntry::UdtErrorEnumV0(it)) => self
                .numbered(it.cases.iter().map(|it| (&it.name[..], it.value)))
                .map(Pattern::Error),
            _ => Ok(self.flaw(format!("the type {} is not in the spec", shown(name)))),
        };
        self.within.pop();
        pattern
    }

    fn of_struct(&mut self, of: &'a ScSpecUdtStructV0) -> Result<Pattern> {
        let keys = of.fields.iter().map(|field| field.name.as_slice());
        let values = self.patterns(of.fields.iter().map(|field| &field.type_))?;
        // The SDKs write a struct whose fields are 0, 1 and so on as a Vec.
        let is_tuple = keys.clone().enumerate().all(|(at, key)| key == at.to_string().as_bytes());
        if is_tuple && !values.is_empty() {
            return Ok(Pattern::Tuple(values, None));
        }
        check_field_count(values.len())?;
        Ok(Pattern::Struct(self.members(keys.zip(values))))
    }

    fn of_union(&mut self, of: &'a ScSpecUdtUnionV0) -> Result<Pattern> {
        self.spend(of.cases.len())?;
        let mut cases = Vec::new();
        for case in &of.cases {
            let (name, values) = match case {
                ScSpecUdtUnionCaseV0::VoidV0(it) => (&it.name, Vec::new()),
                ScSpecUdtUnionCaseV0::TupleV0(it) => (&it.name, self.patterns(&it.type_)?),
            };
            if !name.is_empty() && word(name).as_bytes() == name.as_slice() {
                cases.push((word(name).into(), values));
            } else {
                self.flaw(format!("the case {} is no symbol", shown(name)));
            }
        }
        Ok(Pattern::Union(cases))
    }

    fn numbered(
        &mut self,
        cases: impl ExactSizeIterator<Item = (&'a [u8], u32)>,
    ) -> Result<Vec<Case<u32>>> {
        self.spend(cases.len())?;
        let mut counts = BTreeMap::<_, u32>::new();
        let case = |(name, number): (&[u8], u32)| {
            let name = word(name);
            let count = counts.entry(name.clone()).or_default();
            *count += 1;
            let is_clear = *count == 1 && !name.is_empty();
            (if is_clear { name } else { format!("{name}_{number}") }.into(), number)
        };
        Ok(cases.map(case).collect())
    }

    /// A key that no pattern can spell is left out, and so kept under `_extra`.
    fn members(
        &mut self,
        all: impl IntoIterator<Item = (&'a [u8], Pattern)>,
    ) -> Vec<Case<Pattern>> {
        let mut members = Vec::<Case<Pattern>>::new();
        for (key, pattern) in all {
            match quotable(key, b'\'').filter(|key| members.iter().all(|it| *it.0 != **key)) {
                Some(key) => members.push((key.into(), pattern)),
                None => _ = self.flaw(format!("the key {} is repeated, or no symbol", shown(key))),
            }
        }
        members
    }

    /// Gives the pattern for what cannot be followed.
    fn flaw(&mut self, what: String) -> Pattern {
        const MAX_FLAWS: usize = 8;
        if self.flaws.len() < MAX_FLAWS && !self.flaws.contains(&what) {
            self.flaws.push(what);
        }
        Pattern::ANY
    }

    fn spend(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        if self.parts > MAX_PARTS {
            let why = format!("its events' types expand to over {MAX_PARTS} parts");
            return Err(SpecError::TooLarge(why));
        }
        Ok(())
    }
}

fn check_field_count(count: usize) -> Result<()> {
    if count > MAX_FIELDS {
        return Err(SpecError::TooLarge(format!(
            "an event or a struct has over {MAX_FIELDS} fields"
        )));
    }
    Ok(())
}

/// In quotes, and short.
pub(super) fn shown(name: &[u8]) -> String {
    const SHOWN_BYTES: usize = 64;
    let cut = if name.len() > SHOWN_BYTES { "…" } else { "" };
    format!("\"{}{cut}\"", escape(name.get(..SHOWN_BYTES).unwrap_or(name)))
}
