-- One row.
create table provisionerd_fleet (
    id text primary key,
    version bigint not null,
    -- The lowest version whose release can still work with this schema.
    oldest_reader bigint not null
);
insert into provisionerd_fleet values (gen_random_uuid(), 1, 1);

-- A running daemon. Once it has expired, another deletes it, and its leases with it.
create table provisionerd_replicas (
    id text primary key,
    name text not null,
    expires timestamptz not null
);

create table provisionerd_leases (
    kind text not null,
    name text not null,
    -- These two are the fence: no two leases ever have the same.
    replica text not null references provisionerd_replicas on delete cascade,
    number bigint not null,
    session text not null,
    note text not null,
    primary key (kind, name)
);
create index on provisionerd_leases (replica, number);
create index on provisionerd_leases (session);
create index on provisionerd_leases (note) where kind = 'arrival';

create table provisionerd_ledgers (
    key text primary key,
    -- A JSON array, as in a ledger's file.
    entries text not null
);

-- The files of an entry, and the lease of its apply.
create table provisionerd_records (
    id text primary key,
    key text not null,
    -- When the apply must have ended unless its monitor renews this. Null once it is settled.
    expires timestamptz,
    renewals bigint not null default 0,
    is_cancelled boolean not null default false,
    state bytea,
    creations bytea,
    graph bytea,
    backend_state bytea
);
create index on provisionerd_records (key);

-- The applies that were settled without their replica, and the digest of the state that was used.
create table provisionerd_lost_applies (
    id text primary key,
    digest text,
    settled timestamptz not null default now()
);

-- The jobs of a Coder server that have not been reported. One without a replica is for another to take.
create table provisionerd_jobs (
    name text primary key,
    -- Tells which daemons the server would take for the one that acquired it.
    audience text not null,
    replica text references provisionerd_replicas on delete set null,
    -- As in a job's file, whose contact can be older than the one here.
    job bytea not null,
    contact text not null,
    -- The number of the last event of its run that the server has.
    logged bigint not null default 0,
    saved timestamptz not null default now()
);
create index on provisionerd_jobs (replica);

-- The copy of a run's directory. One that has no replica and has not ended is for another to take.
create table provisionerd_runs (
    name text primary key,
    -- The fence: only the directory whose `run.json` has this may write here.
    copy text not null,
    replica text references provisionerd_replicas on delete set null,
    -- As in `run.json`. The next seven repeat parts of it.
    run text not null,
    tenant text not null,
    created bigint not null,
    session text collate "C" not null,
    workspace_id bytea not null,
    status text not null,
    ended timestamptz,
    bytes bigint not null,
    state bytea,
    orders text[] not null default '{}'
);
create index on provisionerd_runs (tenant, created, session);
create index on provisionerd_runs using hash (workspace_id);
create index on provisionerd_runs (replica, ended);

-- Some of a run's events, as in a file of its directory. Two rows can overlap.
create table provisionerd_events (
    run text not null references provisionerd_runs on delete cascade,
    last bigint not null,
    kind text not null,
    content bytea not null,
    primary key (run, last)
);
