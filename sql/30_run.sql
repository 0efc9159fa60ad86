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
BEGIN
    IF pgdense.runner() = 'server' THEN
        PERFORM pgdense._report(pgdense._run_in_server(operation, arguments::text)::jsonb);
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

CREATE FUNCTION pgdense._suggestions(arguments jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    outcome jsonb;
BEGIN
    IF pgdense.runner() <> 'server' THEN
        RAISE feature_not_supported USING MESSAGE = 'a function cannot wait for a worker',
            HINT = 'CALL pgdense.suggest(source, output => name) writes the same rows to a table.';
    END IF;
    outcome := pgdense._run_in_server('suggest', arguments::text)::jsonb;
    PERFORM pgdense._report(outcome - 'summary');
    RETURN outcome #> '{report,suggestions}';
END
$$;
COMMENT ON FUNCTION pgdense._suggestions IS 'pgdense: internal.';
