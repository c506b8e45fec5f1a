use serde_json::json;
use stellar_xdr::{
    HostFunction, InvokeContractArgs, SorobanAuthorizedFunction, SorobanAuthorizedInvocation,
};

use super::derive::mentions;
use crate::{
    Address, ContractId,
    decoder::{DecodeError, Decoder, EVENTS, Event, Needs, Operation, Output, Scope, Source},
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { operations: Scope::Calls, ..EVENTS },
    decoder: || Box::new(Router),
    ..source!(
        "soroswap_router", version 1, AllowList,
        "Who asked Soroswap's router for which route. It is never volume: the pairs report the \
         fills. Nested calls are read from authorization trees, which a submitter declares and \
         the network need not run, so `confirmed` says whether the router's own event shows the \
         swap. `deadline` is whatever the caller passed."
    )
};

/// A call, and the contracts from the outermost call down to its own.
type NestedCall<'a> = (&'a InvokeContractArgs, Vec<Address>);

struct Router;

impl Decoder for Router {
    fn operation(&self, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let is_named =
            |router: &ContractId| op.row().is_some_and(|row| mentions(&row.body_xdr, *router));
        let Some(invocation) = op.listed().keys().any(is_named).then(|| op.invocation()).flatten()
        else {
            return Ok(());
        };
        let own = match &invocation.host_function {
            HostFunction::InvokeContract(call) => Some(call),
            _ => None,
        };
        let top: Vec<Address> = own.iter().map(|call| (&call.contract_address).into()).collect();
        let mut calls: Vec<NestedCall> = own.iter().map(|call| (*call, top.clone())).collect();
        for entry in &invocation.auth {
            let root = &entry.root_invocation;
            let mut declared = Vec::new();
            let is_own = own.is_some() && contract_call(root) == own;
            walk(root, &mut if is_own { Vec::new() } else { top.clone() }, op, &mut declared);
            merge(&mut calls, declared);
        }
        for (position, (call, path)) in calls.iter().enumerate() {
            // Anyone can declare a call with any arguments, so one that does not fit is no finding.
            if let Some(Ok(call)) = Event::of_call(call, op) {
                record(&call, path, position, op, out)?;
            }
        }
        Ok(())
    }

    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), DecodeError> {
        if event.index.is_some() {
            out.record(event);
        }
        Ok(())
    }
}

fn contract_call(node: &SorobanAuthorizedInvocation) -> Option<&InvokeContractArgs> {
    match &node.function {
        SorobanAuthorizedFunction::ContractFn(call) => Some(call),
        _ => None,
    }
}

/// Finds the calls to a router in one tree.
fn walk<'a>(
    node: &'a SorobanAuthorizedInvocation,
    path: &mut Vec<Address>,
    op: Operation,
    found: &mut Vec<NestedCall<'a>>,
) {
    let depth = path.len();
    if let Some(call) = contract_call(node) {
        let callee = Address::from(&call.contract_address);
        path.push(callee);
        if callee.contract().is_some_and(|contract| op.listed().contains_key(&contract)) {
            found.push((call, path.clone()));
        }
    }
    for child in &node.sub_invocations {
        walk(child, path, op, found);
    }
    path.truncate(depth);
}

/// Co-signers each declare the same call, but one tree that has a call twice means it twice.
fn merge<'a>(calls: &mut Vec<NestedCall<'a>>, declared: Vec<NestedCall<'a>>) {
    let mut unmatched: Vec<_> = calls.iter().map(|(call, _)| *call).collect();
    for call in declared {
        match unmatched.iter().position(|known| *known == call.0) {
            Some(index) => drop(unmatched.swap_remove(index)),
            None => calls.push(call),
        }
    }
}

fn record(
    call: &Event,
    path: &[Address],
    position: usize,
    op: Operation,
    out: &mut Output,
) -> Result<(), DecodeError> {
    let asked = call.fields()?;
    let swaps = op.understood.iter().filter(|event| event.kind() == "swap");
    let confirmed = (swaps.flat_map(|event| &event.rows))
        .any(|done| ["path", "to"].iter().all(|name| done.get(name) == asked.get(name)));
    let mut fields = asked.json();
    fields.insert("call_path".into(), json!(path));
    fields.insert("call_depth".into(), path.len().saturating_sub(1).into());
    fields.insert("confirmed".into(), confirmed.into());
    out.record_as(call.shape.kind.clone(), call, position, fields);
    Ok(())
}
