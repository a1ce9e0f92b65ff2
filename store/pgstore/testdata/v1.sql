INSERT INTO nanoagent_migrations (version) VALUES (1);

INSERT INTO nanoagent_sessions (key, owner_hash, owner, id, updated, last_seq, expires) VALUES (
    '\x13a5ec88d9ff2246a9b49c2f6e92b2b81b794b48f3b07183bdc5ffa31398ea31',
    '\x9987e1a22608d8a94ab8515f40621d0e19d61e7b2e2efb566791134a0ae8bd09',
    'ada', 'chat', '2026-03-01 08:15Z', 1, '2026-03-01 08:16Z');

INSERT INTO nanoagent_records VALUES (1, 1, '{"v":1,"seq":1,"time":"0001-01-01T00:00:00Z","end":"answer"}');

INSERT INTO nanoagent_facts VALUES ('\x9987e1a22608d8a94ab8515f40621d0e19d61e7b2e2efb566791134a0ae8bd09', E'- Lives in Oslo\n');

INSERT INTO nanoagent_history (owner_hash, time, text, grams) VALUES (
    '\x9987e1a22608d8a94ab8515f40621d0e19d61e7b2e2efb566791134a0ae8bd09', '2026-03-01 08:15Z', '\xe69fa0e6aaace6a0912054726565',
    '{-1939302595,-1922666727,-929707105,-643379552,1225123658,1736045504,1914781757,2065787451,-634178117}');
