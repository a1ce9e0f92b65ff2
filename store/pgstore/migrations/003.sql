-- The bytes of the files that a session's records name. The foreign key erases
-- them with the session, even when a replica of an earlier release deletes it.
CREATE TABLE nanoagent_files (
    key  bytea NOT NULL REFERENCES nanoagent_sessions ON DELETE CASCADE,
    name text NOT NULL, -- the SHA-256 of data, in hex
    data bytea NOT NULL,
    PRIMARY KEY (key, name)
);

-- Images and PDFs are compressed already.
ALTER TABLE nanoagent_files ALTER data SET STORAGE EXTERNAL;
