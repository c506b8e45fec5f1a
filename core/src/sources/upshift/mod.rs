pub(super) const SOURCE: crate::decoder::Source = source!(
    "upshift", version 1, AllowList,
    "Upshift's yield vaults. Shares start a million times finer than the asset, and the ratio \
     drifts with yield. The vaults emit no `mint` or `burn`: their supply is deposits less \
     withdrawals. The order of a deposit's three addresses is not confirmed."
);
