pub(super) const SOURCE: crate::decoder::Source = crate::decoder::Source {
    // The list is of June 2026, and this ledger closed just before that month.
    listed_through: Some(62_800_000),
    ..source!(
        "blend", version 1, Factory,
        "Blend's lending pools. `role` gives a pool's version, which its factory fixes. Auction \
         maps are keyed by the underlying asset even where the amount is in bTokens or dTokens. A \
         flash loan opens debt without a `borrow`. Anyone may deploy a pool: the factory vouches \
         only for its code."
    )
};
