//! Snapshots of the rows that each source gives. All of it is in `tests/`; see `docs/goldens.md`.
