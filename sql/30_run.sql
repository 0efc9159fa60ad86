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

CREATE PROCEDURE pgdense._run(operation text, arguments jsonb) LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
    callers text;
    is_alone boolean;
    outcome text;
BEGIN
    IF pgdense.runner() = 'server' THEN
        -- A commit is ours to make only if the client has sent this CALL and nothing else. The
        -- stack then holds this procedure, the statement that called it, and the public one.
        GET DIAGNOSTICS callers = PG_CONTEXT;
        is_alone := callers ~ E'^[^\n]*\n[^\n]*\n[^\n]*$' AND pg_current_xact_id_if_assigned() IS NULL;
        CALL pgdense._run_in_server(operation, arguments::text, is_alone, outcome);
        PERFORM pgdense._report(outcome::jsonb);
        RETURN;
    END IF;
    CALL pgdense._check_can_commit();
    IF NOT EXISTS (SELECT FROM pgdense._live_workers()) THEN
        PERFORM pgdense._refuse_without_worker();
    END IF;
    job := pgdense._enqueue(operation, arguments);
    CALL pgdense._wait(job, attached => true);
END
$$;
COMMENT ON PROCEDURE pgdense._run IS 'pgdense: internal.';

CREATE FUNCTION pgdense._rows(operation text, part text, arguments jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    IF pgdense.runner() <> 'server' THEN
        RAISE feature_not_supported USING MESSAGE = 'a function cannot wait for a worker',
            HINT = format('CALL pgdense.%s(source, output => name) writes the same rows to a table.', operation);
    END IF;
    CALL pgdense._run_in_server(operation, arguments::text, false, outcome);
    -- The result is returned as rows, so only the hints become notices.
    PERFORM pgdense._report(outcome::jsonb
        || jsonb_build_object('summary', coalesce(outcome::jsonb #> '{report,hints}', '[]')));
    RETURN outcome::jsonb -> 'report' -> part;
END
$$;
COMMENT ON FUNCTION pgdense._rows IS 'pgdense: internal.';
