use crate::{
    ContractId,
    table::{Json, Label, row},
};

row! {
    /// A decoded event that is neither a trade, a price nor a transfer.
    ProtocolEvent {
        contract: ContractId,
        kind: Label,
        /// An object of named values. Integers beyond 32 bits are strings.
        fields: Json,
    }
}
