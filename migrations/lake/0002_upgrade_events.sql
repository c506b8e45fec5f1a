-- The contracts whose code the host replaced, by its own event.
ALTER TABLE contract_events ADD INDEX IF NOT EXISTS by_upgrade
    if(topic = 'executable_update', ifNull(contract, ''), '') TYPE set(0) GRANULARITY 1;

-- In the background. Until it ends, finding an upgrade is slower and no less right.
ALTER TABLE contract_events MATERIALIZE INDEX by_upgrade;
