-- A merge of about twenty parts, and not five, rewrites a ledger's rows fewer times. A read is by
-- ledger, so it opens only the part that has it.
ALTER TABLE transactions MODIFY SETTING merge_selector_base = 20;
ALTER TABLE operations MODIFY SETTING merge_selector_base = 20;
ALTER TABLE contract_events MODIFY SETTING merge_selector_base = 20;
ALTER TABLE ledger_entry_changes MODIFY SETTING merge_selector_base = 20;
