//! Events and calls, read by their source's shapes.

use stellar_xdr::{ContractEvent, ContractEventBody, InvokeContractArgs, ScVal, ScVec};

use super::{
    DecodeError, Operation,
    shape::{Fields, Shape, Via},
    value,
};
use crate::{
    Address, ContractId,
    lake::{EventRow, Evidence},
    registry::{Member, Reason},
};

/// An admitted contract's event, or a call to it, that has one of its source's shapes.
pub(crate) struct Event<'a> {
    pub(crate) emitter: Member,
    pub(crate) shape: &'a Shape,
    /// One, unless the shape has an `each`.
    pub(crate) rows: Vec<Fields>,
    /// `None` for a call.
    pub(crate) index: Option<u32>,
    pub(crate) evidence: Evidence,
}

impl<'a> Event<'a> {
    pub(crate) fn read(
        row: &EventRow,
        emitter: Member,
        op: Operation<'a>,
    ) -> Result<Self, DecodeError> {
        let (topics, body) = topics_and_body(row, op)?;
        let (shape, rows) = (op.shapes().read((&emitter.role, Via::Event), &topics, &body))
            .ok_or_else(|| no_shape_fits(&emitter, "event", &topics))?;
        Ok(Self {
            emitter,
            shape,
            rows: rows?,
            index: Some(row.event_index),
            evidence: row.evidence,
        })
    }

    /// `None` unless the source declares this function of a listed contract.
    pub(crate) fn of_call(
        call: &InvokeContractArgs,
        op: Operation<'a>,
    ) -> Option<Result<Self, DecodeError>> {
        let emitter = op.listed().get(&Address::from(&call.contract_address).contract()?)?;
        let function = value::list([&ScVal::Symbol(call.function_name.clone())]);
        let shapes = op.shapes();
        if !shapes.declares(&emitter.role, Via::Call, &function) {
            return None;
        }
        let arguments = value::list(call.args.iter());
        let read = shapes.read((&emitter.role, Via::Call), &function, &arguments);
        let read = read.ok_or_else(|| no_shape_fits(emitter, "call", &function));
        Some(read.and_then(|(shape, rows)| {
            let emitter = emitter.clone();
            Ok(Self { emitter, shape, rows: rows?, index: None, evidence: Evidence::Proven })
        }))
    }

    pub(crate) fn contract(&self) -> ContractId {
        self.emitter.contract
    }

    pub(crate) fn kind(&self) -> &'a str {
        &self.shape.kind
    }

    /// The fields of a shape that has no `each`.
    pub(crate) fn fields(&self) -> Result<&Fields, DecodeError> {
        self.rows.first().ok_or_else(|| DecodeError::new("no fields"))
    }

    /// The contract that the event announces. It is admitted for the whole operation.
    pub(crate) fn announced(&self) -> Option<Member> {
        let admits = self.shape.admits.as_ref()?;
        let fields = self.rows.first()?;
        let tokens = admits.tokens.iter().map(|name| fields.get(name));
        let tokens = tokens.flat_map(|token| value::items(token).iter().chain([token]));
        Some(Member {
            contract: fields.contract(&admits.contract).ok()?,
            role: admits.role.clone(),
            tokens: tokens.filter_map(value::contract).collect(),
            reason: Reason::Announced,
            parent: Some(self.contract()),
        })
    }
}

pub(crate) fn topics_and_body(
    row: &EventRow,
    op: Operation,
) -> Result<(ScVal, ScVal), DecodeError> {
    let ContractEventBody::V0(event) = op.decode::<ContractEvent>(&row.event_xdr)?.body;
    Ok((ScVal::Vec(Some(ScVec(event.topics))), event.data))
}

fn no_shape_fits(emitter: &Member, what: &str, topics: &ScVal) -> DecodeError {
    // Enough to tell which event it is, however much the contract put there.
    const SHOWN_CHARS: usize = 160;
    let topics: String = value::json(topics).to_string().chars().take(SHOWN_CHARS).collect();
    DecodeError::new(format!("no shape of the role {} fits the {what} {topics}", emitter.role))
}
