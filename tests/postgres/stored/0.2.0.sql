-- Two sources and their results, as release 0.2.0 stored them. Never edit this.
CREATE TABLE public.crisp (
    id integer NOT NULL,
    cluster_id integer,
    role text
);
COMMENT ON TABLE public.crisp IS 'pgdense labels: one row for each source row, with its cluster.';
COMMENT ON COLUMN public.crisp.id IS 'pgdense: Key of the source row.';
COMMENT ON COLUMN public.crisp.cluster_id IS 'pgdense: The row''s cluster; NULL if it is in none.';
COMMENT ON COLUMN public.crisp.role IS 'pgdense: core, border, noise or skipped.';
CREATE TABLE public.crisp_changes (
    cluster_id integer NOT NULL,
    change text,
    other_id integer,
    size bigint,
    previous_size bigint
);
COMMENT ON TABLE public.crisp_changes IS 'pgdense changes: what the last refresh did to each cluster.';
COMMENT ON COLUMN public.crisp_changes.cluster_id IS 'pgdense: A cluster of this result, or of the one before.';
COMMENT ON COLUMN public.crisp_changes.change IS 'pgdense: new, grown, shrunk, merged, split or gone.';
COMMENT ON COLUMN public.crisp_changes.other_id IS 'pgdense: The cluster that it merged into, or split from.';
COMMENT ON COLUMN public.crisp_changes.size IS 'pgdense: NULL if it has merged or gone.';
COMMENT ON COLUMN public.crisp_changes.previous_size IS 'pgdense: NULL if it is new or has split off.';
CREATE TABLE public.crisp_clusters (
    cluster_id integer NOT NULL,
    size bigint,
    centre public.geometry(Point,3857),
    outline public.geometry(MultiPolygon,3857),
    area_m2 double precision,
    representative integer,
    name text
);
COMMENT ON TABLE public.crisp_clusters IS 'pgdense clusters: one row for each cluster.';
COMMENT ON COLUMN public.crisp_clusters.cluster_id IS 'pgdense: From 1, largest first.';
COMMENT ON COLUMN public.crisp_clusters.size IS 'pgdense: Rows in the cluster.';
COMMENT ON COLUMN public.crisp_clusters.centre IS 'pgdense: Mean position of the members.';
COMMENT ON COLUMN public.crisp_clusters.outline IS 'pgdense: A valid shape that covers them.';
COMMENT ON COLUMN public.crisp_clusters.area_m2 IS 'pgdense: Area of the outline on the ground.';
COMMENT ON COLUMN public.crisp_clusters.representative IS 'pgdense: Key of the member nearest the centre.';
CREATE TABLE public.crisp_run (
    format_version integer,
    pgdense_version text,
    created_at timestamp with time zone,
    algorithm text,
    parameters jsonb,
    chosen jsonb,
    source text,
    fingerprint text,
    space text,
    unit text,
    settings jsonb,
    counts jsonb,
    skipped jsonb,
    candidate_pairs bigint,
    exact_distances bigint,
    timings jsonb
);
COMMENT ON TABLE public.crisp_run IS 'pgdense run: how the result was made.';
COMMENT ON COLUMN public.crisp_run.format_version IS 'pgdense: Version of the layout of these tables.';
COMMENT ON COLUMN public.crisp_run.pgdense_version IS 'pgdense: The release that made the result.';
COMMENT ON COLUMN public.crisp_run.created_at IS 'pgdense: When the run ended.';
COMMENT ON COLUMN public.crisp_run.algorithm IS 'pgdense: The procedure that was called.';
COMMENT ON COLUMN public.crisp_run.parameters IS 'pgdense: Its arguments, with the defaults and columns it used.';
COMMENT ON COLUMN public.crisp_run.chosen IS 'pgdense: Parameters that the algorithm chose for itself.';
COMMENT ON COLUMN public.crisp_run.source IS 'pgdense: The table or query that was clustered.';
COMMENT ON COLUMN public.crisp_run.fingerprint IS 'pgdense: A hash of the keys and values that were read.';
COMMENT ON COLUMN public.crisp_run.space IS 'pgdense: Where distances were measured: plane or spheroid.';
COMMENT ON COLUMN public.crisp_run.unit IS 'pgdense: The unit of the distances in this result.';
COMMENT ON COLUMN public.crisp_run.settings IS 'pgdense: The session settings that the filter may depend on.';
COMMENT ON COLUMN public.crisp_run.counts IS 'pgdense: Rows in all and by role, clusters, and blocks read.';
COMMENT ON COLUMN public.crisp_run.skipped IS 'pgdense: How many rows were skipped for each reason.';
COMMENT ON COLUMN public.crisp_run.candidate_pairs IS 'pgdense: Pairs of rows that had to be looked at one by one.';
COMMENT ON COLUMN public.crisp_run.exact_distances IS 'pgdense: Exact distances that were computed.';
COMMENT ON COLUMN public.crisp_run.timings IS 'pgdense: Seconds spent in each step.';
CREATE TABLE public.fuzzy (
    id integer NOT NULL,
    cluster_id integer,
    role text,
    membership double precision
);
COMMENT ON TABLE public.fuzzy IS 'pgdense labels: one row for each source row, with its cluster.';
COMMENT ON COLUMN public.fuzzy.id IS 'pgdense: Key of the source row.';
COMMENT ON COLUMN public.fuzzy.cluster_id IS 'pgdense: The row''s cluster; NULL if it is in none.';
COMMENT ON COLUMN public.fuzzy.role IS 'pgdense: core, border, noise or skipped.';
COMMENT ON COLUMN public.fuzzy.membership IS 'pgdense: In its best cluster; 0 with none.';
CREATE TABLE public.fuzzy_clusters (
    cluster_id integer NOT NULL,
    size bigint,
    centre public.geometry(Point,3857),
    outline public.geometry(MultiPolygon,3857),
    area_m2 double precision,
    representative integer
);
COMMENT ON TABLE public.fuzzy_clusters IS 'pgdense clusters: one row for each cluster.';
COMMENT ON COLUMN public.fuzzy_clusters.cluster_id IS 'pgdense: From 1, largest first.';
COMMENT ON COLUMN public.fuzzy_clusters.size IS 'pgdense: Rows in the cluster.';
COMMENT ON COLUMN public.fuzzy_clusters.centre IS 'pgdense: Mean position of the members.';
COMMENT ON COLUMN public.fuzzy_clusters.outline IS 'pgdense: A valid shape that covers them.';
COMMENT ON COLUMN public.fuzzy_clusters.area_m2 IS 'pgdense: Area of the outline on the ground.';
COMMENT ON COLUMN public.fuzzy_clusters.representative IS 'pgdense: Key of the member nearest the centre.';
CREATE TABLE public.fuzzy_memberships (
    id integer NOT NULL,
    cluster_id integer NOT NULL,
    role text,
    membership double precision
);
COMMENT ON TABLE public.fuzzy_memberships IS 'pgdense memberships: one row for each row and each cluster that it is in.';
COMMENT ON COLUMN public.fuzzy_memberships.id IS 'pgdense: Key of the source row.';
COMMENT ON COLUMN public.fuzzy_memberships.cluster_id IS 'pgdense: A cluster that the row is in.';
COMMENT ON COLUMN public.fuzzy_memberships.role IS 'pgdense: core or border, in that cluster.';
COMMENT ON COLUMN public.fuzzy_memberships.membership IS 'pgdense: Above 0, and at most 1.';
CREATE TABLE public.fuzzy_run (
    format_version integer,
    pgdense_version text,
    created_at timestamp with time zone,
    algorithm text,
    parameters jsonb,
    chosen jsonb,
    source text,
    fingerprint text,
    space text,
    unit text,
    settings jsonb,
    counts jsonb,
    skipped jsonb,
    candidate_pairs bigint,
    exact_distances bigint,
    timings jsonb,
    partition_coefficient double precision,
    fuzzy_performance_index double precision
);
COMMENT ON TABLE public.fuzzy_run IS 'pgdense run: how the result was made.';
COMMENT ON COLUMN public.fuzzy_run.format_version IS 'pgdense: Version of the layout of these tables.';
COMMENT ON COLUMN public.fuzzy_run.pgdense_version IS 'pgdense: The release that made the result.';
COMMENT ON COLUMN public.fuzzy_run.created_at IS 'pgdense: When the run ended.';
COMMENT ON COLUMN public.fuzzy_run.algorithm IS 'pgdense: The procedure that was called.';
COMMENT ON COLUMN public.fuzzy_run.parameters IS 'pgdense: Its arguments, with the defaults and columns it used.';
COMMENT ON COLUMN public.fuzzy_run.chosen IS 'pgdense: Parameters that the algorithm chose for itself.';
COMMENT ON COLUMN public.fuzzy_run.source IS 'pgdense: The table or query that was clustered.';
COMMENT ON COLUMN public.fuzzy_run.fingerprint IS 'pgdense: A hash of the keys and values that were read.';
COMMENT ON COLUMN public.fuzzy_run.space IS 'pgdense: Where distances were measured: plane or spheroid.';
COMMENT ON COLUMN public.fuzzy_run.unit IS 'pgdense: The unit of the distances in this result.';
COMMENT ON COLUMN public.fuzzy_run.settings IS 'pgdense: The session settings that the filter may depend on.';
COMMENT ON COLUMN public.fuzzy_run.counts IS 'pgdense: Rows in all and by role, clusters, and blocks read.';
COMMENT ON COLUMN public.fuzzy_run.skipped IS 'pgdense: How many rows were skipped for each reason.';
COMMENT ON COLUMN public.fuzzy_run.candidate_pairs IS 'pgdense: Pairs of rows that had to be looked at one by one.';
COMMENT ON COLUMN public.fuzzy_run.exact_distances IS 'pgdense: Exact distances that were computed.';
COMMENT ON COLUMN public.fuzzy_run.timings IS 'pgdense: Seconds spent in each step.';
COMMENT ON COLUMN public.fuzzy_run.partition_coefficient IS 'pgdense: The sum of the squared memberships, over the rows.';
COMMENT ON COLUMN public.fuzzy_run.fuzzy_performance_index IS 'pgdense: 1 - K / (K - 1) * (1 - that), for K clusters.';
CREATE TABLE public.lines (
    id integer NOT NULL,
    geom public.geometry(LineString,4326)
);
CREATE TABLE public.nested (
    id integer NOT NULL,
    cluster_id integer,
    role text,
    probability double precision,
    outlier_score double precision,
    core_level double precision,
    link bigint,
    link_level double precision
);
COMMENT ON TABLE public.nested IS 'pgdense labels: one row for each source row, with its cluster.';
COMMENT ON COLUMN public.nested.id IS 'pgdense: Key of the source row.';
COMMENT ON COLUMN public.nested.cluster_id IS 'pgdense: The row''s cluster; NULL if it is in none.';
COMMENT ON COLUMN public.nested.role IS 'pgdense: core, border, noise or skipped.';
COMMENT ON COLUMN public.nested.probability IS 'pgdense: From 0 at the fringe of the row''s cluster to 1 at its centre.';
COMMENT ON COLUMN public.nested.outlier_score IS 'pgdense: GLOSH: from 0 to 1, higher for more of an outlier.';
COMMENT ON COLUMN public.nested.core_level IS 'pgdense: The level from which the row is a core.';
COMMENT ON COLUMN public.nested.link IS 'pgdense: The row that it joins, by position in key order among those not skipped.';
COMMENT ON COLUMN public.nested.link_level IS 'pgdense: The level at which it does.';
CREATE TABLE public.nested_clusters (
    cluster_id integer NOT NULL,
    size bigint,
    centre public.geometry(Point,3857),
    outline public.geometry(MultiPolygon,3857),
    area_m2 double precision,
    representative integer
);
COMMENT ON TABLE public.nested_clusters IS 'pgdense clusters: one row for each cluster.';
COMMENT ON COLUMN public.nested_clusters.cluster_id IS 'pgdense: From 1, largest first.';
COMMENT ON COLUMN public.nested_clusters.size IS 'pgdense: Rows in the cluster.';
COMMENT ON COLUMN public.nested_clusters.centre IS 'pgdense: Mean position of the members.';
COMMENT ON COLUMN public.nested_clusters.outline IS 'pgdense: A valid shape that covers them.';
COMMENT ON COLUMN public.nested_clusters.area_m2 IS 'pgdense: Area of the outline on the ground.';
COMMENT ON COLUMN public.nested_clusters.representative IS 'pgdense: Key of the member nearest the centre.';
CREATE TABLE public.nested_run (
    format_version integer,
    pgdense_version text,
    created_at timestamp with time zone,
    algorithm text,
    parameters jsonb,
    chosen jsonb,
    source text,
    fingerprint text,
    space text,
    unit text,
    settings jsonb,
    counts jsonb,
    skipped jsonb,
    candidate_pairs bigint,
    exact_distances bigint,
    timings jsonb
);
COMMENT ON TABLE public.nested_run IS 'pgdense run: how the result was made.';
COMMENT ON COLUMN public.nested_run.format_version IS 'pgdense: Version of the layout of these tables.';
COMMENT ON COLUMN public.nested_run.pgdense_version IS 'pgdense: The release that made the result.';
COMMENT ON COLUMN public.nested_run.created_at IS 'pgdense: When the run ended.';
COMMENT ON COLUMN public.nested_run.algorithm IS 'pgdense: The procedure that was called.';
COMMENT ON COLUMN public.nested_run.parameters IS 'pgdense: Its arguments, with the defaults and columns it used.';
COMMENT ON COLUMN public.nested_run.chosen IS 'pgdense: Parameters that the algorithm chose for itself.';
COMMENT ON COLUMN public.nested_run.source IS 'pgdense: The table or query that was clustered.';
COMMENT ON COLUMN public.nested_run.fingerprint IS 'pgdense: A hash of the keys and values that were read.';
COMMENT ON COLUMN public.nested_run.space IS 'pgdense: Where distances were measured: plane or spheroid.';
COMMENT ON COLUMN public.nested_run.unit IS 'pgdense: The unit of the distances in this result.';
COMMENT ON COLUMN public.nested_run.settings IS 'pgdense: The session settings that the filter may depend on.';
COMMENT ON COLUMN public.nested_run.counts IS 'pgdense: Rows in all and by role, clusters, and blocks read.';
COMMENT ON COLUMN public.nested_run.skipped IS 'pgdense: How many rows were skipped for each reason.';
COMMENT ON COLUMN public.nested_run.candidate_pairs IS 'pgdense: Pairs of rows that had to be looked at one by one.';
COMMENT ON COLUMN public.nested_run.exact_distances IS 'pgdense: Exact distances that were computed.';
COMMENT ON COLUMN public.nested_run.timings IS 'pgdense: Seconds spent in each step.';
CREATE TABLE public.nested_tree (
    node integer NOT NULL,
    parent integer,
    high double precision,
    low double precision,
    size bigint,
    stability double precision,
    selected boolean,
    cluster_id integer
);
COMMENT ON TABLE public.nested_tree IS 'pgdense tree: one row for each of the nested clusters.';
COMMENT ON COLUMN public.nested_tree.node IS 'pgdense: From 1.';
COMMENT ON COLUMN public.nested_tree.parent IS 'pgdense: NULL for a root.';
COMMENT ON COLUMN public.nested_tree.high IS 'pgdense: The level at which it merges into its parent.';
COMMENT ON COLUMN public.nested_tree.low IS 'pgdense: The level at which it splits or ends.';
COMMENT ON COLUMN public.nested_tree.size IS 'pgdense: Rows in it, with those of the nodes under it.';
COMMENT ON COLUMN public.nested_tree.stability IS 'pgdense: Its excess of mass.';
COMMENT ON COLUMN public.nested_tree.selected IS 'pgdense: Whether the cut chose it.';
COMMENT ON COLUMN public.nested_tree.cluster_id IS 'pgdense: The cluster that it became.';
CREATE TABLE public.ordered (
    k text NOT NULL,
    cluster_id integer,
    role text,
    ordering bigint,
    reachability double precision,
    core_distance double precision,
    predecessor text
);
COMMENT ON TABLE public.ordered IS 'pgdense labels: one row for each source row, with its cluster.';
COMMENT ON COLUMN public.ordered.k IS 'pgdense: Key of the source row.';
COMMENT ON COLUMN public.ordered.cluster_id IS 'pgdense: The row''s cluster; NULL if it is in none.';
COMMENT ON COLUMN public.ordered.role IS 'pgdense: core, border, noise or skipped.';
COMMENT ON COLUMN public.ordered.ordering IS 'pgdense: The row''s position in the reachability plot, from 1.';
COMMENT ON COLUMN public.ordered.reachability IS 'pgdense: NULL where undefined.';
COMMENT ON COLUMN public.ordered.core_distance IS 'pgdense: NULL where undefined.';
COMMENT ON COLUMN public.ordered.predecessor IS 'pgdense: Key of the core that reached it.';
CREATE TABLE public.ordered_clusters (
    cluster_id integer NOT NULL,
    size bigint,
    centre public.geometry(Point,3857),
    outline public.geometry(MultiPolygon,3857),
    area_m2 double precision,
    representative text
);
COMMENT ON TABLE public.ordered_clusters IS 'pgdense clusters: one row for each cluster.';
COMMENT ON COLUMN public.ordered_clusters.cluster_id IS 'pgdense: From 1, largest first.';
COMMENT ON COLUMN public.ordered_clusters.size IS 'pgdense: Rows in the cluster.';
COMMENT ON COLUMN public.ordered_clusters.centre IS 'pgdense: Mean position of the members.';
COMMENT ON COLUMN public.ordered_clusters.outline IS 'pgdense: A valid shape that covers them.';
COMMENT ON COLUMN public.ordered_clusters.area_m2 IS 'pgdense: Area of the outline on the ground.';
COMMENT ON COLUMN public.ordered_clusters.representative IS 'pgdense: Key of the member nearest the centre.';
CREATE TABLE public.ordered_run (
    format_version integer,
    pgdense_version text,
    created_at timestamp with time zone,
    algorithm text,
    parameters jsonb,
    chosen jsonb,
    source text,
    fingerprint text,
    space text,
    unit text,
    settings jsonb,
    counts jsonb,
    skipped jsonb,
    candidate_pairs bigint,
    exact_distances bigint,
    timings jsonb
);
COMMENT ON TABLE public.ordered_run IS 'pgdense run: how the result was made.';
COMMENT ON COLUMN public.ordered_run.format_version IS 'pgdense: Version of the layout of these tables.';
COMMENT ON COLUMN public.ordered_run.pgdense_version IS 'pgdense: The release that made the result.';
COMMENT ON COLUMN public.ordered_run.created_at IS 'pgdense: When the run ended.';
COMMENT ON COLUMN public.ordered_run.algorithm IS 'pgdense: The procedure that was called.';
COMMENT ON COLUMN public.ordered_run.parameters IS 'pgdense: Its arguments, with the defaults and columns it used.';
COMMENT ON COLUMN public.ordered_run.chosen IS 'pgdense: Parameters that the algorithm chose for itself.';
COMMENT ON COLUMN public.ordered_run.source IS 'pgdense: The table or query that was clustered.';
COMMENT ON COLUMN public.ordered_run.fingerprint IS 'pgdense: A hash of the keys and values that were read.';
COMMENT ON COLUMN public.ordered_run.space IS 'pgdense: Where distances were measured: plane or spheroid.';
COMMENT ON COLUMN public.ordered_run.unit IS 'pgdense: The unit of the distances in this result.';
COMMENT ON COLUMN public.ordered_run.settings IS 'pgdense: The session settings that the filter may depend on.';
COMMENT ON COLUMN public.ordered_run.counts IS 'pgdense: Rows in all and by role, clusters, and blocks read.';
COMMENT ON COLUMN public.ordered_run.skipped IS 'pgdense: How many rows were skipped for each reason.';
COMMENT ON COLUMN public.ordered_run.candidate_pairs IS 'pgdense: Pairs of rows that had to be looked at one by one.';
COMMENT ON COLUMN public.ordered_run.exact_distances IS 'pgdense: Exact distances that were computed.';
COMMENT ON COLUMN public.ordered_run.timings IS 'pgdense: Seconds spent in each step.';
CREATE TABLE public.ordered_tree (
    node integer NOT NULL,
    parent integer,
    high double precision,
    low double precision,
    size bigint,
    stability double precision,
    selected boolean,
    cluster_id integer
);
COMMENT ON TABLE public.ordered_tree IS 'pgdense tree: one row for each of the nested clusters.';
COMMENT ON COLUMN public.ordered_tree.node IS 'pgdense: From 1.';
COMMENT ON COLUMN public.ordered_tree.parent IS 'pgdense: NULL for a root.';
COMMENT ON COLUMN public.ordered_tree.high IS 'pgdense: The level at which it merges into its parent.';
COMMENT ON COLUMN public.ordered_tree.low IS 'pgdense: The level at which it splits or ends.';
COMMENT ON COLUMN public.ordered_tree.size IS 'pgdense: Rows in it, with those of the nodes under it.';
COMMENT ON COLUMN public.ordered_tree.stability IS 'pgdense: Its excess of mass.';
COMMENT ON COLUMN public.ordered_tree.selected IS 'pgdense: Whether the cut chose it.';
COMMENT ON COLUMN public.ordered_tree.cluster_id IS 'pgdense: The cluster that it became.';
CREATE TABLE public.shapes (
    id integer NOT NULL,
    cluster_id integer,
    role text
);
COMMENT ON TABLE public.shapes IS 'pgdense labels: one row for each source row, with its cluster.';
COMMENT ON COLUMN public.shapes.id IS 'pgdense: Key of the source row.';
COMMENT ON COLUMN public.shapes.cluster_id IS 'pgdense: The row''s cluster; NULL if it is in none.';
COMMENT ON COLUMN public.shapes.role IS 'pgdense: core, border, noise or skipped.';
CREATE TABLE public.shapes_clusters (
    cluster_id integer NOT NULL,
    size bigint,
    centre public.geometry(Point,4326),
    outline public.geometry(MultiPolygon,4326),
    area_m2 double precision,
    representative integer
);
COMMENT ON TABLE public.shapes_clusters IS 'pgdense clusters: one row for each cluster.';
COMMENT ON COLUMN public.shapes_clusters.cluster_id IS 'pgdense: From 1, largest first.';
COMMENT ON COLUMN public.shapes_clusters.size IS 'pgdense: Rows in the cluster.';
COMMENT ON COLUMN public.shapes_clusters.centre IS 'pgdense: Mean position of the members.';
COMMENT ON COLUMN public.shapes_clusters.outline IS 'pgdense: A valid shape that covers them.';
COMMENT ON COLUMN public.shapes_clusters.area_m2 IS 'pgdense: Area of the outline on the ground.';
COMMENT ON COLUMN public.shapes_clusters.representative IS 'pgdense: Key of the member nearest the centre.';
CREATE TABLE public.shapes_run (
    format_version integer,
    pgdense_version text,
    created_at timestamp with time zone,
    algorithm text,
    parameters jsonb,
    chosen jsonb,
    source text,
    fingerprint text,
    space text,
    unit text,
    settings jsonb,
    counts jsonb,
    skipped jsonb,
    candidate_pairs bigint,
    exact_distances bigint,
    timings jsonb
);
COMMENT ON TABLE public.shapes_run IS 'pgdense run: how the result was made.';
COMMENT ON COLUMN public.shapes_run.format_version IS 'pgdense: Version of the layout of these tables.';
COMMENT ON COLUMN public.shapes_run.pgdense_version IS 'pgdense: The release that made the result.';
COMMENT ON COLUMN public.shapes_run.created_at IS 'pgdense: When the run ended.';
COMMENT ON COLUMN public.shapes_run.algorithm IS 'pgdense: The procedure that was called.';
COMMENT ON COLUMN public.shapes_run.parameters IS 'pgdense: Its arguments, with the defaults and columns it used.';
COMMENT ON COLUMN public.shapes_run.chosen IS 'pgdense: Parameters that the algorithm chose for itself.';
COMMENT ON COLUMN public.shapes_run.source IS 'pgdense: The table or query that was clustered.';
COMMENT ON COLUMN public.shapes_run.fingerprint IS 'pgdense: A hash of the keys and values that were read.';
COMMENT ON COLUMN public.shapes_run.space IS 'pgdense: Where distances were measured: plane or spheroid.';
COMMENT ON COLUMN public.shapes_run.unit IS 'pgdense: The unit of the distances in this result.';
COMMENT ON COLUMN public.shapes_run.settings IS 'pgdense: The session settings that the filter may depend on.';
COMMENT ON COLUMN public.shapes_run.counts IS 'pgdense: Rows in all and by role, clusters, and blocks read.';
COMMENT ON COLUMN public.shapes_run.skipped IS 'pgdense: How many rows were skipped for each reason.';
COMMENT ON COLUMN public.shapes_run.candidate_pairs IS 'pgdense: Pairs of rows that had to be looked at one by one.';
COMMENT ON COLUMN public.shapes_run.exact_distances IS 'pgdense: Exact distances that were computed.';
COMMENT ON COLUMN public.shapes_run.timings IS 'pgdense: Seconds spent in each step.';
CREATE TABLE public.t (
    id integer NOT NULL,
    k text,
    geom public.geometry(Point,3857),
    at timestamp with time zone,
    label integer
);
COMMENT ON COLUMN public.t.label IS 'pgdense label: the row''s cluster, rewritten by each run that names it.';
CREATE TABLE public.timed (
    id integer NOT NULL,
    cluster_id integer,
    role text
);
COMMENT ON TABLE public.timed IS 'pgdense labels: one row for each source row, with its cluster.';
COMMENT ON COLUMN public.timed.id IS 'pgdense: Key of the source row.';
COMMENT ON COLUMN public.timed.cluster_id IS 'pgdense: The row''s cluster; NULL if it is in none.';
COMMENT ON COLUMN public.timed.role IS 'pgdense: core, border, noise or skipped.';
CREATE TABLE public.timed_clusters (
    cluster_id integer NOT NULL,
    size bigint,
    centre public.geometry(Point,3857),
    outline public.geometry(MultiPolygon,3857),
    area_m2 double precision,
    representative integer,
    started_at timestamp with time zone,
    ended_at timestamp with time zone,
    density_factor double precision
);
COMMENT ON TABLE public.timed_clusters IS 'pgdense clusters: one row for each cluster.';
COMMENT ON COLUMN public.timed_clusters.cluster_id IS 'pgdense: From 1, largest first.';
COMMENT ON COLUMN public.timed_clusters.size IS 'pgdense: Rows in the cluster.';
COMMENT ON COLUMN public.timed_clusters.centre IS 'pgdense: Mean position of the members.';
COMMENT ON COLUMN public.timed_clusters.outline IS 'pgdense: A valid shape that covers them.';
COMMENT ON COLUMN public.timed_clusters.area_m2 IS 'pgdense: Area of the outline on the ground.';
COMMENT ON COLUMN public.timed_clusters.representative IS 'pgdense: Key of the member nearest the centre.';
COMMENT ON COLUMN public.timed_clusters.started_at IS 'pgdense: The earliest member''s time.';
COMMENT ON COLUMN public.timed_clusters.ended_at IS 'pgdense: The latest member''s time.';
COMMENT ON COLUMN public.timed_clusters.density_factor IS 'pgdense: 1 over the mean of farthest over nearest neighbour.';
CREATE TABLE public.timed_run (
    format_version integer,
    pgdense_version text,
    created_at timestamp with time zone,
    algorithm text,
    parameters jsonb,
    chosen jsonb,
    source text,
    fingerprint text,
    space text,
    unit text,
    settings jsonb,
    counts jsonb,
    skipped jsonb,
    candidate_pairs bigint,
    exact_distances bigint,
    timings jsonb
);
COMMENT ON TABLE public.timed_run IS 'pgdense run: how the result was made.';
COMMENT ON COLUMN public.timed_run.format_version IS 'pgdense: Version of the layout of these tables.';
COMMENT ON COLUMN public.timed_run.pgdense_version IS 'pgdense: The release that made the result.';
COMMENT ON COLUMN public.timed_run.created_at IS 'pgdense: When the run ended.';
COMMENT ON COLUMN public.timed_run.algorithm IS 'pgdense: The procedure that was called.';
COMMENT ON COLUMN public.timed_run.parameters IS 'pgdense: Its arguments, with the defaults and columns it used.';
COMMENT ON COLUMN public.timed_run.chosen IS 'pgdense: Parameters that the algorithm chose for itself.';
COMMENT ON COLUMN public.timed_run.source IS 'pgdense: The table or query that was clustered.';
COMMENT ON COLUMN public.timed_run.fingerprint IS 'pgdense: A hash of the keys and values that were read.';
COMMENT ON COLUMN public.timed_run.space IS 'pgdense: Where distances were measured: plane or spheroid.';
COMMENT ON COLUMN public.timed_run.unit IS 'pgdense: The unit of the distances in this result.';
COMMENT ON COLUMN public.timed_run.settings IS 'pgdense: The session settings that the filter may depend on.';
COMMENT ON COLUMN public.timed_run.counts IS 'pgdense: Rows in all and by role, clusters, and blocks read.';
COMMENT ON COLUMN public.timed_run.skipped IS 'pgdense: How many rows were skipped for each reason.';
COMMENT ON COLUMN public.timed_run.candidate_pairs IS 'pgdense: Pairs of rows that had to be looked at one by one.';
COMMENT ON COLUMN public.timed_run.exact_distances IS 'pgdense: Exact distances that were computed.';
COMMENT ON COLUMN public.timed_run.timings IS 'pgdense: Seconds spent in each step.';
INSERT INTO public.crisp VALUES
    (1, 1, 'core'),
    (2, 1, 'core'),
    (3, 1, 'core'),
    (4, 1, 'core'),
    (5, 1, 'core'),
    (6, 1, 'core'),
    (7, 2, 'core'),
    (8, 2, 'core'),
    (9, 2, 'core'),
    (10, 2, 'core'),
    (11, NULL, 'noise'),
    (12, 2, 'core');
INSERT INTO public.crisp_changes VALUES
    (2, 'grown', NULL, 5, 4);
INSERT INTO public.crisp_clusters VALUES
    (1, 6, '0101000020110F0000ABAAAAEA329A4B4100000000804EE040', '0106000020110F00000100000001030000000100000005000000000000402D9A4B4100000000704EE040000000C03C9A4B4100000000704EE040000000C03C9A4B4100000000904EE040000000402D9A4B4100000000904EE040000000402D9A4B4100000000704EE040', 31, 4, 'c1'),
    (2, 5, '0101000020110F0000000000802A9C4B4100000000804EE040', '0106000020110F0000010000000103000000010000000500000000000040219C4B4100000000704EE040000000C0359C4B4100000000704EE040000000C0359C4B4100000000904EE04000000040219C4B4100000000904EE04000000040219C4B4100000000704EE040', 41, 8, 'c2');
INSERT INTO public.crisp_run VALUES
    (1, '0.2.0', '2027-01-04 12:36:57.358422+00', 'dbscan', '{"eps": "50 m", "key": ["id"], "filter": "id > 0", "memory": "2 GB", "metric": "distance", "weight": null, "borders": true, "outline": "convex", "threads": null, "features": null, "geometry": "geom", "group_by": null, "min_points": 3, "label_column": "label", "min_cluster_size": 1}', '{"last_cluster_id": 2}', 'public.t', 'd81a0821c37d0656', 'plane', 'metre', '{"TimeZone": "Etc/UTC", "DateStyle": "ISO, MDY", "search_path": "\"$user\", public", "IntervalStyle": "postgres"}', '{"core": 11, "rows": 12, "noise": 1, "blocks": 1, "border": 0, "skipped": 0, "clusters": 2}', '{}', 11, 11, '{"read": 0.0014, "check": 0.0219, "total": 0.1536, "write": 0.0273, "cluster": 0.0211, "summarise": 0.0168}');
INSERT INTO public.fuzzy VALUES
    (1, 1, 'core', 1),
    (2, 1, 'core', 1),
    (3, 1, 'core', 1),
    (4, 1, 'core', 1),
    (5, 1, 'core', 1),
    (6, 1, 'core', 1),
    (7, 2, 'core', 1),
    (8, 2, 'core', 1),
    (9, 2, 'core', 1),
    (10, 2, 'core', 1),
    (11, NULL, 'noise', 0),
    (12, 2, 'core', 0.83333335);
INSERT INTO public.fuzzy_clusters VALUES
    (1, 6, '0101000020110F0000ABAAAAEA329A4B4100000000804EE040', '0106000020110F00000100000001030000000100000005000000000000402D9A4B4100000000704EE040000000C03C9A4B4100000000704EE040000000C03C9A4B4100000000904EE040000000402D9A4B4100000000904EE040000000402D9A4B4100000000704EE040', 31, 4),
    (2, 5, '0101000020110F0000000000802A9C4B4100000000804EE040', '0106000020110F0000010000000103000000010000000500000000000040219C4B4100000000704EE040000000C0359C4B4100000000704EE040000000C0359C4B4100000000904EE04000000040219C4B4100000000904EE04000000040219C4B4100000000704EE040', 41, 8);
INSERT INTO public.fuzzy_memberships VALUES
    (1, 1, 'core', 1),
    (2, 1, 'core', 1),
    (3, 1, 'core', 1),
    (4, 1, 'core', 1),
    (5, 1, 'core', 1),
    (6, 1, 'core', 1),
    (7, 2, 'core', 1),
    (8, 2, 'core', 1),
    (9, 2, 'core', 1),
    (10, 2, 'core', 1),
    (12, 2, 'core', 0.83333335);
INSERT INTO public.fuzzy_run VALUES
    (1, '0.2.0', '2027-01-04 12:36:57.839081+00', 'fuzzy_dbscan', '{"key": ["id"], "filter": null, "memory": "2 GB", "metric": "distance", "weight": null, "eps_low": "20 m", "outline": "convex", "threads": null, "eps_high": "50 m", "features": null, "geometry": "geom", "group_by": null, "label_column": null, "min_membership": 0.0, "min_points_low": 2, "min_points_high": 4, "min_cluster_size": 1, "border_membership": "min"}', '{}', 'public.t', 'd81a0821c37d0656', 'plane', 'metre', '{"TimeZone": "Etc/UTC", "DateStyle": "ISO, MDY", "search_path": "\"$user\", public", "IntervalStyle": "postgres"}', '{"core": 11, "rows": 12, "noise": 1, "blocks": 1, "border": 0, "skipped": 0, "clusters": 2}', '{}', 34, 34, '{"read": 0.0014, "check": 0.0484, "total": 0.1275, "write": 0.0342, "cluster": 0.0336, "summarise": 0.0018}', 0.8912037060000001, 0.7824074120000002);
INSERT INTO public.lines VALUES
    (1, '0102000020E610000002000000000000000000204000000000000049400000000000002040E3A59BC420004940'),
    (2, '0102000020E610000002000000C74B3789410020400000000000004940C74B378941002040E3A59BC420004940'),
    (3, '0102000020E610000002000000000000000000224000000000000049400000000000002240E3A59BC420004940'),
    (4, '0102000020E610000002000000C74B3789410022400000000000004940C74B378941002240E3A59BC420004940'),
    (5, '0102000020E610000002000000000000000000344000000000000049400000000000003440E3A59BC420004940');
INSERT INTO public.nested VALUES
    (1, 1, 'core', 1, 0, 0, NULL, NULL),
    (2, 1, 'core', 1, 0, 0, 1, 0),
    (3, 1, 'core', 1, 0, 0, 1, 0),
    (4, 1, 'core', 0, 1, 10, 1, 10),
    (5, 1, 'core', 0, 1, 15, 1, 15),
    (6, 1, 'core', 0, 1, 20, 1, 20),
    (7, 2, 'core', 1, 0, 10, 1, 970),
    (8, 2, 'core', 1, 0, 10, 7, 10),
    (9, 2, 'core', 1, 0, 10, 7, 10),
    (10, 2, 'core', 0.5, 0.5, 20, 7, 20),
    (11, NULL, 'noise', 0, 1, 7970, 1, 7970),
    (12, 2, 'core', 0.3333333333333333, 0.6666666666666667, 30, 7, 30);
INSERT INTO public.nested_clusters VALUES
    (1, 6, '0101000020110F0000ABAAAAEA329A4B4100000000804EE040', '0106000020110F00000100000001030000000100000005000000666666662D9A4B419A999999794EE0409A9999993C9A4B419A999999794EE0409A9999993C9A4B4166666666864EE040666666662D9A4B4166666666864EE040666666662D9A4B419A999999794EE040', 12.15999999997206, 4),
    (2, 5, '0101000020110F0000000000802A9C4B4100000000804EE040', '0106000020110F0000010000000103000000010000000500000066666666219C4B419A999999794EE0409A999999359C4B419A999999794EE0409A999999359C4B4166666666864EE04066666666219C4B4166666666864EE04066666666219C4B419A999999794EE040', 16.159999999913854, 8);
INSERT INTO public.nested_run VALUES
    (1, '0.2.0', '2027-01-04 12:36:57.693161+00', 'hdbscan', '{"cut": "eom", "eps": null, "key": ["id"], "alpha": null, "filter": null, "memory": "2 GB", "metric": "distance", "weight": null, "outline": "convex", "threads": null, "features": null, "geometry": "geom", "group_by": null, "quantile": 0.95, "min_points": 3, "label_column": null, "min_cluster_size": 3}', '{}', 'public.t', 'd81a0821c37d0656', 'plane', 'metre', '{"TimeZone": "Etc/UTC", "DateStyle": "ISO, MDY", "search_path": "\"$user\", public", "IntervalStyle": "postgres"}', '{"core": 11, "rows": 12, "noise": 1, "blocks": 1, "border": 0, "skipped": 0, "clusters": 2}', '{}', 0, 0, '{"read": 0.0011, "check": 0.0332, "total": 0.1268, "write": 0.0244, "cluster": 0.06, "summarise": 0.0016}');
INSERT INTO public.nested_tree VALUES
    (1, NULL, NULL, 970, 12, 0.011465676699996121, false, NULL),
    (2, 1, 970, 0, 6, 'Infinity', true, 1),
    (3, 1, 970, 10, 5, 0.37817869415807565, true, 2);
INSERT INTO public.ordered VALUES
    ('k4', 1, 'core', 4, 10, 10, 'k1'),
    ('k3', 1, 'core', 3, 0, 0, 'k1'),
    ('k2', 1, 'core', 2, 0, 0, 'k1'),
    ('k12', 2, 'core', 11, 20, 30, 'k10'),
    ('k11', NULL, 'noise', 12, 7960, 7970, 'k12'),
    ('k5', 1, 'core', 5, 15, 15, 'k4'),
    ('k6', 1, 'core', 6, 15, 20, 'k5'),
    ('k7', 2, 'core', 7, 970, 10, 'k6'),
    ('k9', 2, 'core', 9, 10, 10, 'k7'),
    ('k8', 2, 'core', 8, 10, 10, 'k7'),
    ('k10', 2, 'core', 10, 20, 20, 'k8'),
    ('k1', 1, 'core', 1, NULL, 0, NULL);
INSERT INTO public.ordered_clusters VALUES
    (1, 6, '0101000020110F0000ABAAAAEA329A4B4100000000804EE040', '0106000020110F00000100000001030000000100000005000000000000402D9A4B4100000000704EE040000000C03C9A4B4100000000704EE040000000C03C9A4B4100000000904EE040000000402D9A4B4100000000904EE040000000402D9A4B4100000000704EE040', 31, 'k4'),
    (2, 5, '0101000020110F0000000000802A9C4B4100000000804EE040', '0106000020110F0000010000000103000000010000000500000000000040219C4B4100000000704EE040000000C0359C4B4100000000704EE040000000C0359C4B4100000000904EE04000000040219C4B4100000000904EE04000000040219C4B4100000000704EE040', 41, 'k8');
INSERT INTO public.ordered_run VALUES
    (1, '0.2.0', '2027-01-04 12:36:57.547339+00', 'optics', '{"xi": 0.05, "eps": "50 m", "key": ["k"], "filter": null, "memory": "2 GB", "metric": "distance", "weight": null, "max_eps": null, "outline": "convex", "threads": null, "features": null, "geometry": "geom", "group_by": null, "min_points": 3, "label_column": null, "min_cluster_size": null}', '{}', 'public.t', '2e92c90c4ff18ca2', 'plane', 'metre', '{"TimeZone": "Etc/UTC", "DateStyle": "ISO, MDY", "search_path": "\"$user\", public", "IntervalStyle": "postgres"}', '{"core": 11, "rows": 12, "noise": 1, "blocks": 1, "border": 0, "skipped": 0, "clusters": 2}', '{}', 11, 11, '{"read": 0.008, "check": 0.0324, "total": 0.1632, "write": 0.0216, "cluster": 0.0824, "summarise": 0.0029}');
INSERT INTO public.shapes VALUES
    (1, 1, 'core'),
    (2, 1, 'core'),
    (3, 2, 'core'),
    (4, 2, 'core'),
    (5, NULL, 'noise');
INSERT INTO public.shapes_clusters VALUES
    (1, 2, '0101000020E6100000E3A59BC42000204097664E6210004940', '0106000020E6100000010000000103000000010000000500000000000000000020400000000000004940C74B3789410020400000000000004940C74B378941002040E3A59BC4200049400000000000002040E3A59BC42000494000000000000020400000000000004940', 3987.2847754689074, 1),
    (2, 2, '0101000020E6100000E3A59BC42000224097664E6210004940', '0106000020E6100000010000000103000000010000000500000000000000000022400000000000004940C74B3789410022400000000000004940C74B378941002240E3A59BC4200049400000000000002240E3A59BC42000494000000000000022400000000000004940', 3987.2847754689074, 3);
INSERT INTO public.shapes_run VALUES
    (1, '0.2.0', '2027-01-04 12:37:46.134514+00', 'dbscan', '{"eps": "50 m", "key": ["id"], "filter": null, "memory": "2 GB", "metric": "distance", "weight": null, "borders": true, "outline": "convex", "threads": null, "features": null, "geometry": "geom", "group_by": null, "min_points": 2, "label_column": null, "min_cluster_size": 1}', '{}', 'public.lines', 'c1b3e8c3200057d2', 'spheroid', 'metre', '{"TimeZone": "Etc/UTC", "DateStyle": "ISO, MDY", "search_path": "\"$user\", public", "IntervalStyle": "postgres"}', '{"core": 4, "rows": 5, "noise": 1, "blocks": 1, "border": 0, "skipped": 0, "clusters": 2}', '{}', 2, 0, '{"plan": 0.0006, "read": 2.0516, "check": 0.055, "total": 42.1167, "write": 0.0268, "cluster": 37.9461, "summarise": 2.0258}');
INSERT INTO public.t VALUES
    (11, 'k11', '0101000020110F000000000080C1AB4B4100000000804EE040', '2020-01-01 00:11:00+00', NULL),
    (1, 'k1', '0101000020110F0000000000802D9A4B4100000000804EE040', '2020-01-01 00:01:00+00', 1),
    (2, 'k2', '0101000020110F0000000000802D9A4B4100000000804EE040', '2020-01-01 00:02:00+00', 1),
    (3, 'k3', '0101000020110F0000000000802D9A4B4100000000804EE040', '2020-01-01 00:03:00+00', 1),
    (4, 'k4', '0101000020110F000000000080329A4B4100000000804EE040', '2020-01-01 00:04:00+00', 1),
    (5, 'k5', '0101000020110F0000000000003A9A4B4100000000804EE040', '2020-01-01 00:05:00+00', 1),
    (6, 'k6', '0101000020110F0000000000803C9A4B4100000000804EE040', '2020-01-01 00:06:00+00', 1),
    (7, 'k7', '0101000020110F000000000080219C4B4100000000804EE040', '2020-01-01 00:07:00+00', 2),
    (8, 'k8', '0101000020110F000000000080269C4B4100000000804EE040', '2020-01-01 00:08:00+00', 2),
    (9, 'k9', '0101000020110F000000000080269C4B4100000000804EE040', '2020-01-01 00:09:00+00', 2),
    (10, 'k10', '0101000020110F000000000080309C4B4100000000804EE040', '2020-01-01 00:10:00+00', 2),
    (12, 'k12', '0101000020110F000000000080359C4B4100000000804EE040', '2020-01-01 00:12:00+00', 2);
INSERT INTO public.timed VALUES
    (1, 1, 'core'),
    (2, 1, 'core'),
    (3, 1, 'core'),
    (4, 1, 'core'),
    (5, 1, 'core'),
    (6, 1, 'core'),
    (7, 2, 'core'),
    (8, 2, 'core'),
    (9, 2, 'core'),
    (10, 2, 'core'),
    (11, NULL, 'noise'),
    (12, 2, 'core');
INSERT INTO public.timed_clusters VALUES
    (1, 6, '0101000020110F0000ABAAAAEA329A4B4100000000804EE040', '0106000020110F00000100000001030000000100000005000000000000402D9A4B4100000000704EE040000000C03C9A4B4100000000704EE040000000C03C9A4B4100000000904EE040000000402D9A4B4100000000904EE040000000402D9A4B4100000000704EE040', 31, 4, '2020-01-01 00:01:00+00', '2020-01-01 00:06:00+00', 0.2727272727272727),
    (2, 5, '0101000020110F0000000000802A9C4B4100000000804EE040', '0106000020110F0000010000000103000000010000000500000000000040219C4B4100000000704EE040000000C0359C4B4100000000704EE040000000C0359C4B4100000000904EE04000000040219C4B4100000000904EE04000000040219C4B4100000000704EE040', 41, 8, '2020-01-01 00:07:00+00', '2020-01-01 00:12:00+00', 0.29411764705882354);
INSERT INTO public.timed_run VALUES
    (1, '0.2.0', '2027-01-04 12:37:03.975723+00', 'st_dbscan', '{"eps": "50 m", "key": ["id"], "delta": null, "filter": null, "memory": "2 GB", "metric": "distance", "weight": null, "outline": "convex", "threads": null, "features": null, "geometry": "geom", "group_by": null, "time_eps": "1 hour", "value_eps": null, "min_points": 3, "time_column": "at", "label_column": null, "value_column": null, "min_cluster_size": 1}', '{}', 'public.t', '9025063fa5d6a71c', 'plane', 'metre', '{"TimeZone": "Etc/UTC", "DateStyle": "ISO, MDY", "search_path": "\"$user\", public", "IntervalStyle": "postgres"}', '{"core": 11, "rows": 12, "noise": 1, "blocks": 1, "border": 0, "skipped": 0, "clusters": 2}', '{}', 85, 85, '{"read": 0.0044, "check": 0.0423, "total": 6.121, "write": 0.0438, "cluster": 6.0214, "summarise": 0.002}');
ALTER TABLE ONLY public.crisp_changes
    ADD CONSTRAINT crisp_changes_pkey PRIMARY KEY (cluster_id);
ALTER TABLE ONLY public.crisp_clusters
    ADD CONSTRAINT crisp_clusters_pkey PRIMARY KEY (cluster_id);
ALTER TABLE ONLY public.crisp
    ADD CONSTRAINT crisp_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fuzzy_clusters
    ADD CONSTRAINT fuzzy_clusters_pkey PRIMARY KEY (cluster_id);
ALTER TABLE ONLY public.fuzzy_memberships
    ADD CONSTRAINT fuzzy_memberships_pkey PRIMARY KEY (id, cluster_id);
ALTER TABLE ONLY public.fuzzy
    ADD CONSTRAINT fuzzy_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.nested_clusters
    ADD CONSTRAINT nested_clusters_pkey PRIMARY KEY (cluster_id);
ALTER TABLE ONLY public.nested
    ADD CONSTRAINT nested_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.nested_tree
    ADD CONSTRAINT nested_tree_pkey PRIMARY KEY (node);
ALTER TABLE ONLY public.ordered_clusters
    ADD CONSTRAINT ordered_clusters_pkey PRIMARY KEY (cluster_id);
ALTER TABLE ONLY public.ordered
    ADD CONSTRAINT ordered_pkey PRIMARY KEY (k);
ALTER TABLE ONLY public.ordered_tree
    ADD CONSTRAINT ordered_tree_pkey PRIMARY KEY (node);
ALTER TABLE ONLY public.shapes_clusters
    ADD CONSTRAINT shapes_clusters_pkey PRIMARY KEY (cluster_id);
ALTER TABLE ONLY public.shapes
    ADD CONSTRAINT shapes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.t
    ADD CONSTRAINT t_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.timed_clusters
    ADD CONSTRAINT timed_clusters_pkey PRIMARY KEY (cluster_id);
ALTER TABLE ONLY public.timed
    ADD CONSTRAINT timed_pkey PRIMARY KEY (id);
