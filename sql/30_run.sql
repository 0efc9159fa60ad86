-- Where every generated procedure ends up: in the server if it can be, else with a worker.

CREATE FUNCTION pgdense.runner() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN lower(current_setting('pgdense.runner', true)) = 'worker'
          OR to_regproc('pgdense._run_in_server') IS NULL THEN 'worker'
        ELSE 'server'
    END
$$;
COMMENT ON FUNCTION pgdense.runner IS
    'pgdense: Where calls run: server or worker. SET pgdense.runner = worker to choose a worker.';

CREATE PROCEDURE pgdense._run(operation text, arguments jsonb, INOUT outcome jsonb) LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
    callers text;
    is_alone boolean;
    answer text;
BEGIN
    CALL pgdense._check_can_commit(outcome);
    IF pgdense.runner() = 'server' THEN
        -- A commit is ours to make only if the client has sent this CALL and nothing else. The
        -- stack then holds this procedure, the statement that called it, and the public one.
        GET DIAGNOSTICS callers = PG_CONTEXT;
        is_alone := outcome IS NULL AND callers ~ E'^[^\n]*\n[^\n]*\n[^\n]*$'
            AND pg_current_xact_id_if_assigned() IS NULL;
        -- These read the source twice, and with one snapshot need no copy of it.
        IF is_alone AND arguments ?| '{keep,aggregates}' AND NOT arguments ? 'label_column'
           AND current_setting('transaction_isolation') = 'read committed' THEN
            COMMIT;
            SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        END IF;
        CALL pgdense._run_in_server(operation, arguments::text, is_alone, answer);
        outcome := answer;
        RETURN;
    END IF;
    IF outcome IS NOT NULL OR NOT EXISTS (SELECT FROM pgdense._live_workers()) THEN
        outcome := coalesce(outcome, pgdense._no_worker());
        RETURN;
    END IF;
    job := pgdense._enqueue(operation, arguments);
    CALL pgdense._wait(job, true, outcome);
END
$$;
COMMENT ON PROCEDURE pgdense._run IS 'pgdense: internal.';

CREATE FUNCTION pgdense._not_in_server(operation text) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT pgdense._error('0A000',
        'a function cannot wait for a worker, and pgdense does not run in this server',
        format('CALL pgdense.%s(source, output => name) writes the same rows to a table.', operation))
$$;
COMMENT ON FUNCTION pgdense._not_in_server IS 'pgdense: internal.';

-- A STABLE function can do these two things only through one that is not.

CREATE FUNCTION pgdense._on_new_snapshot(query text) RETURNS SETOF record LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE query;
END
$$;
COMMENT ON FUNCTION pgdense._on_new_snapshot IS 'pgdense: internal.';

CREATE FUNCTION pgdense._explain(statement text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE 'EXPLAIN ' || statement;
END
$$;
COMMENT ON FUNCTION pgdense._explain IS 'pgdense: internal.';
