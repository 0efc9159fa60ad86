-- The caller's side of the queue. Nothing here pins search_path: a job must record the caller's,
-- and a procedure with a SET clause cannot commit. Nothing here has more rights than its caller.

-- An error is left for the public routine to raise, so that its context names that one alone.
CREATE FUNCTION pgdense._error(sqlstate text, message text, hint text) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_build_object('error', jsonb_build_object('sqlstate', $1, 'message', $2, 'hint', $3))
$$;
COMMENT ON FUNCTION pgdense._error IS 'pgdense: internal.';

CREATE FUNCTION pgdense._notify(lines jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    line text;
BEGIN
    FOR line IN SELECT jsonb_array_elements_text(lines) LOOP
        RAISE NOTICE '%', line;
    END LOOP;
END
$$;
COMMENT ON FUNCTION pgdense._notify IS 'pgdense: internal.';

CREATE FUNCTION pgdense._check_for_worker(arguments jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    source regclass;
    temporary name;
BEGIN
    BEGIN
        source := to_regclass(arguments ->> 'source');
    EXCEPTION WHEN invalid_name OR syntax_error OR feature_not_supported THEN
        source := to_regclass(quote_ident(arguments ->> 'source'));
    END;
    -- The worker would miss a temporary table or, worse, find another of the same name.
    SELECT relname INTO temporary FROM pg_class
    WHERE relnamespace = pg_my_temp_schema() AND relkind IN ('r', 'p', 'v')
      AND (oid = source OR concat_ws(' ', arguments ->> 'query', arguments ->> 'filter', arguments ->> 'aggregates')
                           ~* (E'(^|\\W)' || regexp_replace(relname, E'\\W', E'\\\\\\&', 'g') || E'($|\\W)'));
    IF FOUND THEN
        RAISE feature_not_supported USING
            MESSAGE = format('a worker cannot see the temporary table %I', temporary),
            HINT = 'Use an ordinary or UNLOGGED table.';
    END IF;
    IF arguments ->> 'output' ~* '^ *"?pg_temp(_[0-9]+)?"? *[.]' THEN
        RAISE feature_not_supported USING MESSAGE = 'a worker cannot write your temporary tables',
            HINT = 'Put the output in an ordinary schema.';
    END IF;
    IF row_security_active(source) AND (arguments -> 'allow_row_security') IS DISTINCT FROM 'true' THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s has row security, and a worker may be shown other rows than you', source),
            HINT = 'If its policies depend on the role alone, pass allow_row_security => true.';
    END IF;
END
$$;
COMMENT ON FUNCTION pgdense._check_for_worker IS 'pgdense: internal.';

CREATE FUNCTION pgdense._enqueue(operation text, arguments jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
BEGIN
    PERFORM pgdense._check_for_worker(arguments);
    INSERT INTO pgdense.jobs (operation, arguments, settings)
    SELECT operation, arguments, jsonb_object_agg(name, current_setting(name))
    FROM unnest(ARRAY['search_path', 'TimeZone', 'DateStyle', 'IntervalStyle',
                      'standard_conforming_strings']) AS name
    RETURNING id INTO job;
    NOTIFY pgdense_jobs;
    IF NOT EXISTS (SELECT FROM pgdense._live_workers()) THEN
        RAISE WARNING 'job % waits, as no pgdense worker is running for role %', job, current_user;
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION pgdense._enqueue IS 'pgdense: internal.';

CREATE FUNCTION pgdense.cancel(job bigint) RETURNS boolean LANGUAGE sql AS $$
    WITH cancelled AS (
        UPDATE pgdense.jobs SET state = 'cancelled', finished_at = clock_timestamp()
        WHERE id = job AND owner = current_user AND state IN ('queued', 'running')
        RETURNING id
    )
    SELECT EXISTS (SELECT FROM cancelled)
$$;
COMMENT ON FUNCTION pgdense.cancel IS
    'pgdense: Cancel one of your jobs. If it returns true, the job will have written nothing.';

CREATE FUNCTION pgdense._commit_refusal() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    RETURN SQLERRM;
END
$$;
COMMENT ON FUNCTION pgdense._commit_refusal IS 'pgdense: internal.';

-- The outcome stays NULL if the caller may commit.
CREATE PROCEDURE pgdense._check_can_commit(INOUT outcome jsonb) LANGUAGE plpgsql AS $$
BEGIN
    -- Beneath a handler COMMIT always fails. But it fails as it does in a function, in whatever
    -- language the server speaks, only if it would have failed without the handler too.
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    IF SQLERRM = pgdense._commit_refusal() THEN
        outcome := pgdense._error('2D000',
            'pgdense cannot wait for a worker inside a transaction block or a function',
            'Send the CALL on its own, in autocommit mode (in dbt, transaction: false).'
            ' Or use pgdense.submit, commit, and then CALL pgdense.wait.');
    END IF;
END
$$;
COMMENT ON PROCEDURE pgdense._check_can_commit IS 'pgdense: internal.';

CREATE FUNCTION pgdense._no_worker() RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT pgdense._error('55000', format('no pgdense worker is running for role %s', current_user),
                          'Start `pgdense worker`, logged in to this database as that role.')
$$;
COMMENT ON FUNCTION pgdense._no_worker IS 'pgdense: internal.';

-- With `attached`, the job ends when the waiting does.
CREATE PROCEDURE pgdense._wait(job bigint, attached boolean, INOUT outcome jsonb) LANGUAGE plpgsql AS $$
DECLARE
    started CONSTANT timestamptz := clock_timestamp();
    patience CONSTANT interval := '10 seconds';  -- for a worker to be restarted
    worker_seen timestamptz := started;
    found_job pgdense.jobs;
    interruption text;
BEGIN
    LOOP
        COMMIT;  -- shows the job to the workers, and their work to us
        BEGIN
            SELECT * INTO found_job FROM pgdense.jobs WHERE id = job AND owner = current_user;
            EXIT WHEN NOT FOUND OR found_job.state NOT IN ('queued', 'running');
            IF EXISTS (SELECT FROM pgdense._live_workers()) THEN
                worker_seen := clock_timestamp();
            END IF;
            EXIT WHEN clock_timestamp() > worker_seen + patience;
            PERFORM pg_sleep(least(0.003 + date_part('epoch', clock_timestamp() - started) / 50, 0.2));
        EXCEPTION WHEN query_canceled THEN
            interruption := SQLERRM;
            EXIT;
        END;
    END LOOP;

    IF attached THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        PERFORM pgdense.cancel(job);
        COMMIT;
        -- It may have finished just too soon to be cancelled.
        SELECT * INTO found_job FROM pgdense.jobs WHERE id = job AND owner = current_user;
    END IF;
    outcome := CASE
        WHEN found_job.state IN ('done', 'failed') THEN found_job.outcome
        WHEN interruption IS NOT NULL THEN pgdense._error('57014', interruption,
            CASE WHEN attached THEN 'Nothing was changed.' ELSE 'The job goes on.' END)
        WHEN found_job.id IS NULL THEN pgdense._error('42704', format('you have no job %s', job),
            'Your jobs are listed in pgdense.jobs.')
        WHEN clock_timestamp() > worker_seen + patience THEN pgdense._no_worker()
        ELSE pgdense._error('57014', format('job %s was cancelled', job), 'It wrote nothing.')
    END;
END
$$;
COMMENT ON PROCEDURE pgdense._wait IS 'pgdense: internal.';
