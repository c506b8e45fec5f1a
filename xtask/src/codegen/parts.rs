//! What the generated walker records and counts.

/// The type that a walk starts from.
pub(super) const ROOT: &str = "LedgerCloseMeta";

/// Each part of the outline, and where it stands: a `Type`, a `Type.field`, or the elements of a
/// list or option, `Type.field[]`.
pub(super) const PARTS: &[(&str, &[&str])] = &[
    ("ClaimedHash", &["LedgerHeaderHistoryEntry.hash"]),
    ("Header", &["LedgerHeader"]),
    ("Sequence", &["LedgerHeader.ledgerSeq"]),
    ("TxSet", &["TransactionSet", "GeneralizedTransactionSet"]),
    ("Envelope", &["TransactionEnvelope"]),
    ("Tx", &["TransactionV0", "Transaction", "FeeBumpTransaction"]),
    ("Operation", &["Operation"]),
    ("Applied", &["TransactionResultMeta", "TransactionResultMetaV1"]),
    ("ResultPair", &["TransactionResultPair", "InnerTransactionResultPair"]),
    ("OperationResult", &["OperationResult"]),
    ("Atom", &["ClaimAtom"]),
    (
        "AtomAmount",
        &[
            "ClaimOfferAtomV0.amountSold",
            "ClaimOfferAtomV0.amountBought",
            "ClaimOfferAtom.amountSold",
            "ClaimOfferAtom.amountBought",
            "ClaimLiquidityAtom.amountSold",
            "ClaimLiquidityAtom.amountBought",
        ],
    ),
    ("TxMeta", &["TransactionMeta"]),
    ("OperationMeta", &["OperationMeta", "OperationMetaV2"]),
    (
        "FeeChanges",
        &["TransactionResultMeta.feeProcessing", "TransactionResultMetaV1.feeProcessing"],
    ),
    (
        "ChangesBefore",
        &[
            "TransactionMetaV1.txChanges",
            "TransactionMetaV2.txChangesBefore",
            "TransactionMetaV3.txChangesBefore",
            "TransactionMetaV4.txChangesBefore",
        ],
    ),
    (
        "ChangesAfter",
        &[
            "TransactionMetaV2.txChangesAfter",
            "TransactionMetaV3.txChangesAfter",
            "TransactionMetaV4.txChangesAfter",
        ],
    ),
    ("RefundChanges", &["TransactionResultMetaV1.postTxApplyFeeProcessing"]),
    ("UpgradeChanges", &["UpgradeEntryMeta.changes"]),
    ("EvictedKey", &["LedgerCloseMetaV1.evictedKeys[]", "LedgerCloseMetaV2.evictedKeys[]"]),
    ("Change", &["LedgerEntryChange"]),
    (
        "KeyField",
        &[
            "AccountEntry.accountID",
            "TrustLineEntry.accountID",
            "TrustLineEntry.asset",
            "OfferEntry.sellerID",
            "OfferEntry.offerID",
            "DataEntry.accountID",
            "DataEntry.dataName",
            "ClaimableBalanceEntry.balanceID",
            "LiquidityPoolEntry.liquidityPoolID",
            "ContractDataEntry.contract",
            "ContractDataEntry.key",
            "ContractDataEntry.durability",
            "ContractCodeEntry.hash",
            "TTLEntry.keyHash",
        ],
    ),
    ("Event", &["ContractEvent"]),
    ("TxEvent", &["TransactionEvent"]),
    ("Diagnostic", &["DiagnosticEvent"]),
    (
        "ReturnValue",
        &["SorobanTransactionMeta.returnValue", "SorobanTransactionMetaV2.returnValue[]"],
    ),
];

/// Types that contain themselves only by way of `SCVal`, which counts the level for them.
pub(super) const NESTED_THROUGH_SCVAL: &[&str] =
    &["SCVec", "SCMap", "SCMapEntry", "SCContractInstance"];

/// Enums whose members the lake stores by name.
pub(super) const NAMED_ENUMS: &[&str] =
    &["LedgerEntryType", "OperationType", "TransactionResultCode"];

pub(super) fn part_at(place: &str) -> Option<&'static str> {
    PARTS.iter().find(|(_, places)| places.contains(&place)).map(|(part, _)| *part)
}
