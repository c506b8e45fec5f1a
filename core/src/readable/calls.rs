use stellar_xdr::{
    ContractExecutable, ContractIdPreimage, HashIdPreimage, HashIdPreimageContractId, HostFunction,
    OperationBody, ScVal, SorobanAuthorizationEntry, SorobanCredentials,
};

use super::applied::AppliedOp;
use crate::{
    Address, ContractId, Hash, LedgerSeq, Network, Timestamp,
    decoder::value,
    lake::Evidence,
    table::{Json, Label, row},
};

row! {
    /// An operation that calls, creates or uploads a contract. What that contract calls in turn is
    /// only in diagnostic events, which the lake does not keep.
    Call {
        operation_id: i64,
        ledger: LedgerSeq,
        closed_at: Timestamp,
        tx_hash: Hash,
        tx_index: u32,
        op_index: u32,
        source_account: Address,
        /// Who paid for a fee bump.
        fee_account: Option<Address>,
        kind: Label,
        contract: Option<Address>,
        function: Option<String>,
        args: Option<Json>,
        wasm_hash: Option<Hash>,
        /// The address behind each authorization entry.
        authorizers: Json,
        successful: bool,
        tx_result_code: Label,
        result_code: Option<Label>,
        return_value: Option<Json>,
        /// Whether the header commits to the return value.
        evidence: Evidence,
        /// The resources are the limits that the transaction declared.
        instructions: Option<u32>,
        disk_read_bytes: Option<u32>,
        write_bytes: Option<u32>,
        read_only_entries: Option<u32>,
        read_write_entries: Option<u32>,
        resource_fee: Option<i64>,
        max_fee: i64,
        /// Net of refunds.
        fee_charged: i64,
    }
}

impl Call {
    /// `None` for any other operation.
    pub(super) fn of(op: AppliedOp) -> Option<Self> {
        let OperationBody::InvokeHostFunction(call) = op.body else { return None };
        let tx = op.tx;
        let target = Target::of(&call.host_function, tx.network);
        let authorizers = call.auth.iter().map(|entry| authorizer(entry, op).to_string());
        let mut events = tx.ledger.events.iter().filter(|it| it.tx_index == tx.row.tx_index);
        let is_unproven = events.any(|event| event.evidence == Evidence::Unproven);
        let resources = tx.soroban.as_ref().map(|data| &data.resources);
        let footprint = resources.map(|it| &it.footprint);
        Some(Self {
            operation_id: op.horizon_id(),
            ledger: tx.row.ledger,
            closed_at: tx.ledger.head.closed_at,
            tx_hash: tx.row.tx_hash,
            tx_index: tx.row.tx_index,
            op_index: op.index,
            source_account: op.source.address,
            fee_account: tx.row.fee_account,
            kind: target.kind.into(),
            contract: target.contract,
            function: target.function,
            args: target.args.map(|args| args.iter().map(value::json).collect()),
            wasm_hash: target.wasm_hash,
            authorizers: authorizers.collect(),
            successful: tx.row.successful,
            tx_result_code: tx.result_code.into(),
            result_code: op.result_code(),
            return_value: tx.return_value.as_ref().map(value::json),
            evidence: if is_unproven { Evidence::Unproven } else { Evidence::Proven },
            instructions: resources.map(|it| it.instructions),
            disk_read_bytes: resources.map(|it| it.disk_read_bytes),
            write_bytes: resources.map(|it| it.write_bytes),
            read_only_entries: footprint.and_then(|it| it.read_only.len().try_into().ok()),
            read_write_entries: footprint.and_then(|it| it.read_write.len().try_into().ok()),
            resource_fee: tx.soroban.as_ref().map(|data| data.resource_fee),
            max_fee: tx.max_fee,
            fee_charged: tx.row.fee_charged,
        })
    }
}

fn authorizer(entry: &SorobanAuthorizationEntry, op: AppliedOp) -> Address {
    match &entry.credentials {
        SorobanCredentials::SourceAccount => op.source.address,
        SorobanCredentials::Address(it) | SorobanCredentials::AddressV2(it) => (&it.address).into(),
        SorobanCredentials::AddressWithDelegates(it) => (&it.address_credentials.address).into(),
    }
}

/// What a host function calls, creates or uploads.
#[derive(Default)]
pub(super) struct Target<'a> {
    /// As stellar-etl names it.
    pub(super) kind: &'static str,
    pub(super) contract: Option<Address>,
    pub(super) function: Option<String>,
    pub(super) wasm_hash: Option<Hash>,
    args: Option<&'a [ScVal]>,
}

impl<'a> Target<'a> {
    pub(super) fn of(function: &'a HostFunction, network: &Network) -> Self {
        match function {
            HostFunction::InvokeContract(it) => Self {
                kind: "invoke_contract",
                contract: Some((&it.contract_address).into()),
                function: Some(value::escape(it.function_name.as_slice())),
                args: Some(&it.args),
                wasm_hash: None,
            },
            HostFunction::CreateContract(it) => Self {
                kind: "create_contract",
                ..Self::created(&it.contract_id_preimage, &it.executable, network)
            },
            HostFunction::CreateContractV2(it) => Self {
                kind: "create_contract_v2",
                args: Some(&it.constructor_args),
                ..Self::created(&it.contract_id_preimage, &it.executable, network)
            },
            HostFunction::UploadContractWasm(code) => {
                let wasm_hash = Some(Hash::of([code.as_slice()]));
                Self { kind: "upload_wasm", wasm_hash, ..Self::default() }
            }
        }
    }

    fn created(from: &ContractIdPreimage, code: &ContractExecutable, network: &Network) -> Self {
        let preimage = HashIdPreimage::ContractId(HashIdPreimageContractId {
            network_id: network.id().0.into(),
            contract_id_preimage: from.clone(),
        });
        let contract = ContractId(Hash::of([value::encode(&preimage)]).0);
        let wasm_hash = match code {
            ContractExecutable::Wasm(hash) => Some(Hash(hash.0)),
            ContractExecutable::StellarAsset | ContractExecutable::ExternalRef(_) => None,
        };
        Self { contract: Some(contract.into()), wasm_hash, ..Self::default() }
    }
}
