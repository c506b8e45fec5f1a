pub(super) const SOURCE: crate::decoder::Source = source!(
    "blend_emitter", version 1, AllowList,
    "The contract that mints BLND to Blend's backstop. Its `swap` is a change of backstop and no \
     trade."
);
