-- Every database of a store has all these tables. Only the first has rows in
-- catalog, nodes and tenures.

-- One row, which says what the database is: part of the store of that instance.
CREATE TABLE cubby.store (
    format   int  NOT NULL,
    instance text NOT NULL,
    batch    text NOT NULL, -- the same in databases that were made together, unlike in a restored copy
    shards   int  NOT NULL,
    part     int  NOT NULL, -- it has the shards whose number modulo parts is this
    parts    int  NOT NULL,
    whole    bool NOT NULL DEFAULT false, -- in the first: all the others have been made
    catalog_version bigint NOT NULL DEFAULT 0
);

CREATE TABLE cubby.catalog (
    key   bytea PRIMARY KEY,
    value bytea NOT NULL
);

CREATE TABLE cubby.nodes (
    id          text PRIMARY KEY,
    address     text  NOT NULL,
    key         bytea,
    version     text  NOT NULL,
    protocol    int   NOT NULL,
    leaving     bool  NOT NULL,
    unreachable text[],
    joined_at   timestamptz NOT NULL DEFAULT now(),
    lease_until timestamptz NOT NULL
);

CREATE TABLE cubby.tenures (
    shard int PRIMARY KEY,
    node  text   NOT NULL DEFAULT '',
    term  bigint NOT NULL DEFAULT 0
);

-- A shard's fence is kept twice, so that its appends and its checkpoints lock
-- different rows and neither waits for the other.
CREATE TABLE cubby.fences (
    shard int PRIMARY KEY,
    fence bigint NOT NULL DEFAULT 0
);

CREATE TABLE cubby.checkpoints (
    shard    int PRIMARY KEY,
    term     bigint NOT NULL DEFAULT 0,
    fence    bigint NOT NULL DEFAULT 0,
    position bigint NOT NULL DEFAULT 0
);

-- A record is cut into pieces that fit a page, which is cheaper than TOAST.
CREATE TABLE cubby.journal (
    shard    int,
    position bigint,
    piece    int,
    data     bytea NOT NULL,
    PRIMARY KEY (shard, position, piece)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE cubby.journal ALTER data SET STORAGE EXTERNAL;

-- Compression would cost more than all the rest, and vacuum has to keep up with a queue.
CREATE TABLE cubby.rows (
    shard int,
    key   bytea,
    value bytea NOT NULL,
    PRIMARY KEY (shard, key)
) WITH (
    toast_tuple_target = 8160,
    autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05,
    autovacuum_vacuum_cost_limit = 2000, toast.autovacuum_vacuum_cost_limit = 2000
);
ALTER TABLE cubby.rows ALTER key SET STORAGE PLAIN, ALTER value SET STORAGE EXTERNAL;
