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

-- store/filestore/testdata/v1 was imported, and then erased here.
INSERT INTO nanoagent_imports VALUES
    ('\x127e515218cd1edf94314030bb9db2ab056a3f6669474c97ad98a351d4975b26'),
    ('\x2bdd9ce168d01fb4f0c8f3d6c17b0912a38d0b691b25278a08a5ec562db846e9'),
    ('\x59bf199b181087cc800610de1ee42c72685e97ad0e7cc0e2cffd36c8e662e5a1'),
    ('\x6741d21d3871c05867dbf356eb8da62edf656c8d18df573c5604e755e75aaf3c'),
    ('\x68d174f6e84a68b3e67c0dea482a5262359480594afe2e0a1afa79796ccea232'),
    ('\xc021279caeea45d6164a43084022c4ad5973575ee1f194536bce0f5fdd557be3'),
    ('\xdcad887fd0b9ef4e997678c39f4e21dfb26de5a2ed9dfb8dca8f9491bc9c1985');
