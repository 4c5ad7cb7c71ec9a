-- Sent as one message, so it is one transaction.

-- A key is the SHA-256 of a name, since a name may hold NUL or be too long for an index.
-- The stamp and the lease share a row, so one row lock orders all that is done to a thread.
CREATE TABLE IF NOT EXISTS agno_port_threads (
    thread bytea PRIMARY KEY,
    name bytea NOT NULL,
    stamp text,  -- NULL while the thread is only leased
    holder text,
    until timestamptz NOT NULL DEFAULT '-infinity'
);
CREATE TABLE IF NOT EXISTS agno_port_logs (
    log bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    thread bytea NOT NULL,
    namespace bytea NOT NULL,
    name bytea NOT NULL,
    first bigint,
    stop bigint,
    UNIQUE (thread, namespace)
);
CREATE TABLE IF NOT EXISTS agno_port_checkpoints (
    log bigint,
    number bigint,
    id bytea NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (log, number),
    UNIQUE (id, log)
);
CREATE TABLE IF NOT EXISTS agno_port_notes (
    log bigint,
    number bigint,
    note bigint GENERATED ALWAYS AS IDENTITY,
    data bytea NOT NULL,
    PRIMARY KEY (log, number, note)
);

-- A change is one call, so a worker that freezes never does so with a lock in hand.
CREATE OR REPLACE FUNCTION agno_port_clear(the_thread bytea) RETURNS void LANGUAGE sql AS $$
    WITH logs AS (DELETE FROM agno_port_logs WHERE thread = the_thread RETURNING log),
        notes AS (DELETE FROM agno_port_notes WHERE log = ANY (ARRAY(SELECT log FROM logs)))
    DELETE FROM agno_port_checkpoints WHERE log = ANY (ARRAY(SELECT log FROM logs));
$$;

CREATE OR REPLACE FUNCTION agno_port_delete(the_thread bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE agno_port_threads SET stamp = NULL WHERE thread = the_thread;
    IF FOUND THEN
        PERFORM agno_port_clear(the_thread);
        DELETE FROM agno_port_threads WHERE thread = the_thread AND until <= clock_timestamp();
    END IF;
END $$;

CREATE OR REPLACE FUNCTION agno_port_write(
    the_thread bytea, thread_name bytea, expected text, new_stamp text, writer text, replaces_all boolean,
    namespaces bytea[], numbers bigint[], ids bytea[], records bytea[]
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    part record;
    the_log bigint;
BEGIN
    IF expected IS NULL THEN
        INSERT INTO agno_port_threads AS old (thread, name, stamp) VALUES (the_thread, thread_name, new_stamp)
        ON CONFLICT (thread) DO UPDATE SET stamp = new_stamp
        WHERE old.stamp IS NULL AND (old.holder = writer OR old.until <= clock_timestamp());
    ELSE
        UPDATE agno_port_threads SET stamp = new_stamp
        WHERE thread = the_thread AND stamp = expected AND (holder = writer OR until <= clock_timestamp());
    END IF;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF replaces_all THEN
        PERFORM agno_port_clear(the_thread);
    END IF;
    FOR part IN
        SELECT namespace, array_agg(number) AS numbers, array_agg(id) AS ids, array_agg(data) AS records,
            min(number) FILTER (WHERE id IS NOT NULL) AS first,
            max(number) FILTER (WHERE id IS NOT NULL) + 1 AS stop
        FROM unnest(namespaces, numbers, ids, records) AS entry (namespace, number, id, data)
        GROUP BY namespace
    LOOP
        INSERT INTO agno_port_logs AS old (thread, namespace, name, first, stop)
        VALUES (the_thread, sha256(part.namespace), part.namespace, part.first, part.stop)
        ON CONFLICT (thread, namespace)
        DO UPDATE SET first = least(old.first, part.first), stop = greatest(old.stop, part.stop)
        RETURNING log INTO the_log;
        WITH entries AS (SELECT * FROM unnest(part.numbers, part.ids, part.records) AS entry (number, id, data)),
            notes AS (
                INSERT INTO agno_port_notes (log, number, data)
                SELECT the_log, number, data FROM entries WHERE id IS NULL
            )
        INSERT INTO agno_port_checkpoints SELECT the_log, number, id, data FROM entries WHERE id IS NOT NULL;
    END LOOP;
    RETURN true;
END $$;
