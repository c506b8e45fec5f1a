use crate::{
    ContractId,
    table::{Json, Label, row},
};

row! {
    /// A decoded event or call. A swap has one of these beside its trade.
    ProtocolEvent {
        contract: ContractId,
        /// What the contract is to its protocol, such as `pool_v2`.
        role: Label,
        kind: Label,
        /// An object of named values. Integers beyond 32 bits are strings.
        fields: Json,
    }
}
